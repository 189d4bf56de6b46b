/** `dev.yaml`: the made-up callers of `warden dev`, and the other agents that it serves. */

import { existsSync } from "node:fs";
import { z } from "zod";
import { wrongType } from "../core/config/settings.js";
import { readYaml } from "../core/config/yaml-file.js";

const workload = z.url(wrongType("must be a URI, such as spiffe://acme.test/sales"));

const caller = z.strictObject({
  workload,
  tenant: z.string().min(1),
  groups: z.array(z.string()).default([]),
  /** The scopes that this caller may request for its tokens. */
  scopes: z.array(z.string()).default([]),
});

const name = z.string().regex(/^(?!(ca|server)$)[a-z][\w-]*$/i, "must be a plain name, other than ca and server");

const agentName = z.string().regex(/^[a-z\d][\w.-]*$/i, "must be the name of an agent in the registry");

const devFileSchema = z
  .strictObject({
    callers: z
      .record(name, caller)
      .refine((all) => Object.keys(all).length > 0, "must name a caller")
      .prefault({ dev: { workload: "spiffe://dev.test/terminal", tenant: "dev" } }),
    /** The workload identity that the agent uses when it calls another agent. */
    workload: workload.default("spiffe://dev.test/agent"),
    /** The configurations of agents to serve as well, by their names in the registry. */
    agents: z.record(agentName, z.string().min(1)).default({}),
    /** Example calls that `warden dev` prints at startup. */
    try: z
      .array(
        z.strictObject({ as: z.string(), skill: z.string(), data: z.json().optional(), text: z.string().optional() }),
      )
      .default([]),
  })
  .superRefine(({ callers, try: calls }, context) => {
    for (const [index, { as }] of calls.entries()) {
      if (!Object.hasOwn(callers, as))
        context.addIssue({ code: "custom", path: ["try", index, "as"], message: "is not one of the callers" });
    }
  });

export type DevFile = z.infer<typeof devFileSchema>;
export type DevCaller = z.infer<typeof caller>;

export function readDevFile(file: string): DevFile {
  return existsSync(file) ? readYaml(file, devFileSchema).value : devFileSchema.parse({});
}
