import type { RunningServer, ServerOptions } from "./server.js";

/**
 * Starts a server inside your own program, and resolves when it is listening. Call `close()` on the result to shut it
 * down.
 *
 * @param configFile - The path of `warden.yaml`. Paths in that file are relative to its folder.
 * @param options - `agent` is served instead of the agent file that the configuration names.
 * @throws If the configuration or a file that it names is invalid, the store cannot be opened, or an address cannot be
 * bound.
 * @example
 * ```ts
 * const server = await startServer("warden.yaml");
 * console.log(server.addresses.https);
 * process.on("SIGTERM", () => server.close());
 * ```
 */
export async function startServer(configFile: string, options?: ServerOptions): Promise<RunningServer> {
  // These are imported here so that a program that only defines an agent never loads the server.
  const [{ readConfig }, { serve }] = await Promise.all([import("./config.js"), import("./server.js")]);
  return serve(readConfig(configFile), options);
}
