/** Serves the card and the two HTTP bindings under the address of each public skill. */
import { cardPath } from "../../protocol/card-signature.js";
import type { Cards } from "../../service/card.js";
import { jsonRpcPath } from "../../service/card-content.js";
import type { Gateway } from "../../service/gateway.js";
import { skillsPath } from "../../service/skill-address.js";
import type { HttpExchange } from "./exchange.js";
import { serveJsonRpc } from "./json-rpc.js";
import { sendPublished } from "./public-pages.js";
import { serveRest } from "./rest.js";

export interface SkillAddress {
  readonly skill: string;
  /** The request's path after the skill's address. */
  readonly path: string;
}

const pattern = new RegExp(`^${skillsPath}/([^/]+)(.*)$`);
/** Some clients post to the address that they were given, without reading the card. */
const jsonRpcPaths = ["", "/", jsonRpcPath, `${jsonRpcPath}/`];

/** A hidden skill has no address, so its path is answered like that of a skill that does not exist. */
export function skillAddressOf(whole: string, cards: Cards): SkillAddress | undefined {
  const [, skill, path = ""] = pattern.exec(whole) ?? [];
  return skill !== undefined && cards.isPublic(skill) ? { skill, path } : undefined;
}

export async function serveSkill(
  gateway: Gateway,
  cards: Cards,
  exchange: HttpExchange,
  { skill, path }: SkillAddress,
): Promise<void> {
  if (jsonRpcPaths.includes(path)) return serveJsonRpc(gateway, exchange, skill);
  const isCard = path === cardPath && (exchange.method === "GET" || exchange.method === "HEAD");
  return isCard ? sendPublished(exchange, await cards.public(skill)) : serveRest(gateway, exchange, path, skill);
}
