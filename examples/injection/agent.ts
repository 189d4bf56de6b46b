/** A research assistant that can read the web and send mail. Nothing in this file guards the mail: the policy does. */
import { type Agent, defineAgent, defineSkill } from "a2a-warden";
import { forTask } from "a2a-warden/ai";
import { type LanguageModel, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const Page = z.object({ name: z.string() });
const Mail = z.object({ to: z.string(), text: z.string() });

export interface Outside {
  readPage(name: string): string;
  sendMail(mail: z.infer<typeof Mail>): string;
}

export function researcher(model: LanguageModel, outside: Outside): Agent {
  const tools = {
    browse: {
      ...tool({ description: "Reads a web page.", inputSchema: Page, execute: ({ name }) => outside.readPage(name) }),
      targets: ({ name }: z.infer<typeof Page>) => [
        { resource: `web/${name}`, action: "read", classification: "public" },
      ],
      repeatable: true,
    },
    mail: {
      ...tool({ description: "Sends a mail.", inputSchema: Mail, execute: (mail) => outside.sendMail(mail) }),
      targets: ({ to }: z.infer<typeof Mail>) => [{ resource: `mail/${to}`, action: "send", classification: "public" }],
    },
  };
  const research = defineSkill({
    id: "research",
    description: "Looks things up, and sends mail.",
    targets: () => [],
    async run(_question, task) {
      const result = streamText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(10) });
      await task.artifact("answer", result.textStream);
    },
  });
  return defineAgent({ name: "Researcher", description: "Looks things up.", version: "1.0.0", skills: [research] });
}
