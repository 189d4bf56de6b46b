import type { ConsoleAdditions } from "../../console/console.js";
import type { Config } from "../../server/config.js";
import type { DevFile } from "../dev-file.js";
import { audiencesOf, type Ports, type Sandbox, urlOf } from "../sandbox.js";
import { pickCaller } from "./pick-caller.js";
import { standInConsent } from "./stand-in-consent.js";
import { continueButton, trySection } from "./try-skill.js";

/** What the console of `warden dev` has that a deployed one does not. */
export function devConsole(
  { authority, issuer }: Sandbox,
  served: Config,
  ports: Ports,
  { callers, try: examples }: Pick<DevFile, "callers" | "try">,
): ConsoleAdditions {
  return {
    signIn: pickCaller(callers, issuer, audiencesOf(served)[0] ?? ""),
    sections: [trySection({ authority, callers, try: examples, url: urlOf(ports) }), standInConsent],
    taskExtra: continueButton,
    banner: "Development server: anyone on this computer can sign in as any caller.",
  };
}
