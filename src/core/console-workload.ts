/** The workload of a person who is signed in at the console. No certificate or header may claim it. */
export const consoleWorkload = "workload:console";
