/** Signs and caches the agent's cards. They are signed again whenever the keys change. */

import { createPublicKey } from "node:crypto";
import { LRUCache } from "lru-cache";
import { watchFiles } from "../core/config/watch-files.js";
import { getOrAdd } from "../core/get-or-add.js";
import { digest } from "../core/id.js";
import { clock } from "../core/time/clock.js";
import { mayUseSkill } from "../gates/callers.js";
import type { AgentCard } from "../gen/lf/a2a/v1/a2a.js";
import { type CardKey, cardCodec, cardKeysPath, signCard } from "../protocol/card-signature.js";
import { conventionsUri } from "../protocol/conventions.js";
import { withV03Fields } from "../protocol/v03/card.js";
import type { Host } from "../runtime/host.js";
import type { Extension } from "../skill/agent.js";
import type { Skill } from "../skill/skill.js";
import { cardKeysFile, openCardKeys, readCardKeys } from "../store/keys/card-keys.js";
import type { Call } from "./call.js";
import { type Addresses, type CardSettings, cardOf } from "./card-content.js";

type Parts = Pick<Host, "agent" | "policies" | "telemetry">;

/** A JSON document that anyone may fetch. */
export interface Published {
  readonly body: Buffer;
  /** The same on every replica that serves the same content. */
  readonly digest: string;
  readonly since: Date;
}

function published(json: object, content = json): Published {
  return {
    body: Buffer.from(JSON.stringify(json)),
    digest: digest(JSON.stringify(content)),
    since: new Date(clock.now()),
  };
}

function publicJwk({ kid, key }: CardKey): object {
  return { ...createPublicKey(key).export({ format: "jwk" }), kid, alg: "ES256", use: "sig" };
}

export class Cards {
  /** All extensions that a call may ask for. */
  readonly extensions: readonly Extension[];
  readonly close: () => void;
  readonly #host: Parts;
  readonly #settings: CardSettings;
  /** The signed cards, keyed by their address, their form and the skills that they show. */
  readonly #signed = new LRUCache<string, Promise<AgentCard>>({ max: 256 });
  #addresses: Addresses = { grpc: "", https: "" };
  #keys: readonly CardKey[];
  readonly #public = new Map<string | undefined, Promise<Published>>();
  #publicKeys: Published | undefined;

  constructor(host: Parts, settings: CardSettings & { readonly keys: string }) {
    this.#host = host;
    this.#settings = settings;
    this.extensions = [...(host.agent.extensions ?? []), { uri: conventionsUri }];
    this.#keys = openCardKeys(settings.keys);
    this.close = watchFiles([cardKeysFile(settings.keys)], () => this.#reload(settings.keys));
  }

  get addresses(): Addresses {
    return this.#addresses;
  }

  /** Known once the ports are bound. */
  set addresses(addresses: Addresses) {
    this.#addresses = addresses;
    this.#clearCache();
  }

  get publicKeys(): Published {
    this.#publicKeys ??= published({ keys: this.#keys.map(publicJwk) });
    return this.#publicKeys;
  }

  /** Whether the skill has an address of its own. */
  isPublic(skill: string): boolean {
    return this.#host.agent.skills.some(({ id, hidden }) => id === skill && !hidden);
  }

  /** Returns the agent's public card, or the card at the address of one public skill. */
  public(skill?: string): Promise<Published> {
    return getOrAdd(this.#public, skill, async () => {
      const skills = this.#host.agent.skills.filter(({ hidden }) => !hidden);
      const card = await this.#card(skills, skill, true);
      const json = withV03Fields(cardCodec.toJson(card));
      return published(json, { ...json, signatures: card.signatures.map((signature) => signature.protected) });
    });
  }

  /** Returns the card with the skills that this caller may invoke, either now or after they supply a proof. */
  extended({ caller, incoming, version }: Call): Promise<AgentCard> {
    const { agent, policies } = this.#host;
    const skills = agent.skills.filter(({ id }) => mayUseSkill(policies.current, caller, id));
    return this.#card(skills, incoming.skill, version === "0.3");
  }

  /** `only` is the skill at whose address the card is served, if it is not the agent's own address. */
  #card(visible: readonly Skill[], only: string | undefined, servesV03: boolean): Promise<AgentCard> {
    const skills = visible.filter(({ id }) => id === (only ?? id));
    const key = JSON.stringify([only, servesV03, skills.map(({ id }) => id)]);
    let card = this.#signed.get(key);
    if (!card) {
      const unsigned = cardOf(this.#host.agent, skills, this.#settings, this.#addresses, only);
      card = signCard(unsigned, this.#keys, `${this.#addresses.https}${cardKeysPath}`, servesV03);
      this.#signed.set(key, card);
    }
    return card;
  }

  #reload(folder: string): void {
    const { log } = this.#host.telemetry;
    try {
      this.#keys = readCardKeys(folder);
      this.#clearCache();
      log.info({ kids: this.#keys.map(({ kid }) => kid) }, "The card's keys have changed");
    } catch (err) {
      log.error({ err }, "The card's keys cannot be read; the earlier ones stay in use");
    }
  }

  #clearCache(): void {
    this.#signed.clear();
    this.#public.clear();
    this.#publicKeys = undefined;
  }
}
