/** Our server as a guard in front of a sidecar, beside our server with a skill of its own. */
import { compare, type Entrant, ratios } from "../load/compare.js";
import { atMost, type Report } from "../report.js";
import { configure, register, startOurs, writeYaml } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { startSidecar } from "../rig/sidecar.js";
import { targetOf } from "../servers/work.js";
import { echoing } from "./calls.js";

const text = { type: "string" };
const guard = {
  guards: "callee",
  name: "Benchmark",
  description: "Stands in front of a sidecar.",
  version: "1.0.0",
  skills: {
    echo: {
      description: "Echoes.",
      input: { type: "object", properties: { document: text, text }, required: ["document", "text"] },
      targets: [targetOf("{document}")],
      artifacts: { result: text },
    },
  },
};

export async function guardedCalls(rig: Rig, report: Report): Promise<void> {
  const guarding = async (work: string, streaming: boolean): Promise<Entrant> => {
    const registry = register(rig, { url: await startSidecar(rig, streaming) });
    const agent = writeYaml(rig, "guard.yaml", guard);
    return echoing(rig, work, await startOurs(rig, configure(rig, { agent, registry })));
  };
  const plain = await echoing(rig, "Plain call", await startOurs(rig));
  const guarded = [
    await guarding("Call through a guard", false),
    await guarding("Call through a guard, to an agent that streams", true),
  ];
  await compare(rig, [...guarded, plain]);
  report.loads([...guarded, plain]);
  for (const { work, cpu } of guarded)
    report.goal({
      work: `${work}, CPU against a plain call`,
      samples: ratios(cpu, plain.cpu),
      unit: "×",
      must: atMost(1.5, "×"),
    });
}
