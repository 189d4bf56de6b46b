import { decodeJwt } from "jose";
import type { Caller } from "../core/caller.js";
import { consoleWorkload } from "../core/console-workload.js";
import { unauthenticated } from "../core/errors.js";
import { deepFreeze, type JsonObject } from "../core/json.js";
import { ownerKey } from "../core/owner.js";
import { clock } from "../core/time/clock.js";
import { inRanges, loopbackRanges } from "../network/addresses.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { AccessToken } from "./access-token.js";
import { claimsNamed } from "./claims.js";
import { type ForwardedPeer, Forwarding, nameOfProxy, type RequestHeaders } from "./forwarding.js";
import { Lapses, type Objection } from "./lapses.js";
import { type Peer, Peers } from "./peer.js";
import { ServerTls } from "./server-tls.js";
import type { Session } from "./session.js";
import type { IdentitySettings } from "./settings.js";
import { TokenVerifier } from "./token-verifier.js";

/** The workload behind a call: the peer itself, or the caller that a trusted proxy names. */
type Client = Peer | ForwardedPeer;

/** The key in `#sessions` for a token or a certificate that the deployment does not use. */
const absent = Object.freeze({});

/** The identity gate (gate 1). It establishes who is calling, from the client certificate and the bearer token. */
export class Identity {
  readonly tls: ServerTls;
  readonly peers: Peers;
  /** Whether a sidecar ends TLS, so that the server listens without it. */
  readonly isBehindSidecar: boolean;
  readonly requires: IdentitySettings["identity"]["require"];
  /** The caller when only certificates are required. The workload is added from each certificate. */
  readonly #callerWithoutToken: Caller;
  readonly #forwarding: Forwarding | undefined;
  readonly #tokens: TokenVerifier;
  readonly #lapses: Lapses;
  /** The cached sessions, keyed by token and then by peer. */
  #sessions = new WeakMap<object, WeakMap<object, Session>>();
  #claimNames: readonly string[] = [];

  static async open(settings: IdentitySettings, telemetry: Telemetry): Promise<Identity> {
    const tls = new ServerTls(settings.tls, telemetry);
    try {
      return new Identity(settings, tls, await TokenVerifier.open(settings, telemetry), telemetry);
    } catch (error) {
      tls.close();
      throw error;
    }
  }

  private constructor({ identity }: IdentitySettings, tls: ServerTls, tokens: TokenVerifier, { log }: Telemetry) {
    this.tls = tls;
    const { forwardedBy, header, sidecarAddresses = loopbackRanges } = identity;
    this.isBehindSidecar = forwardedBy === "sidecar";
    this.peers = new Peers(this.isBehindSidecar ? inRanges(sidecarAddresses) : undefined);
    this.#forwarding = forwardedBy && new Forwarding(forwardedBy, header);
    this.requires = identity.require;
    this.#callerWithoutToken = { tenant: identity.tenant ?? "", groups: [], proofs: [], actors: [] };
    this.#tokens = tokens;
    this.#lapses = new Lapses((err) => log.error({ err }, "A stream failed to end when its credentials lapsed"));
  }

  /** False until the keys of every issuer have been fetched once. */
  get ready(): boolean {
    return this.#tokens.ready;
  }

  /**
   * Authenticates a call. For a token that was verified before, it returns synchronously, with the same Session for the
   * same token and certificate. It throws UNAUTHENTICATED, or UNAVAILABLE if the issuer's keys have never been fetched.
   */
  authenticate(
    connected: Peer | undefined,
    authorization: string | undefined,
    headers?: RequestHeaders,
  ): Session | Promise<Session> {
    this.requireSidecar(connected);
    const peer = connected && this.#clientOf(connected, headers);
    if (this.requires !== "token") {
      if (!peer) throw unauthenticated("A current client certificate from a trusted CA is required");
      if (!peer.workload) {
        throw unauthenticated("The client certificate must name its workload by one URI, or by a DNS name");
      }
    }
    if (this.requires === "certificate") return this.#admit(peer, undefined);
    if (!authorization) throw unauthenticated("A bearer token is required");
    const token = this.#tokens.verify(authorization);
    return token instanceof Promise ? token.then((verified) => this.#admit(peer, verified)) : this.#admit(peer, token);
  }

  /** Behind a sidecar, throws UNAUTHENTICATED for a connection that comes from anywhere else. */
  requireSidecar(peer: Peer | undefined): void {
    if (this.isBehindSidecar && !peer)
      throw unauthenticated("The call did not come from the sidecar (identity.sidecarAddresses)");
  }

  /** Returns the workload and the proxy of a call that was refused, as far as they are known, for the audit log. */
  describe(peer: Peer | undefined, headers: RequestHeaders): Pick<Caller, "workload" | "forwardedBy"> {
    if (!peer || !this.#forwarding?.isProxy(peer)) return { workload: peer?.workload };
    try {
      return { workload: this.#forwarding.callerBehind(peer, headers).workload, forwardedBy: nameOfProxy(peer) };
    } catch {
      return { forwardedBy: nameOfProxy(peer) };
    }
  }

  /** Authenticates a person at the console by their access token alone. Their workload is `workload:console`. */
  async authenticatePerson(authorization = ""): Promise<Session> {
    const token = await this.#tokens.verify(authorization);
    if (token.boundTo !== undefined)
      throw unauthenticated("The token is bound to a certificate, and a browser has none");
    const objection: Objection = (now) => this.#refusalReason(undefined, token, now);
    const reason = objection(clock.now());
    if (reason) throw unauthenticated(reason);
    return this.#sessionOf(deepFreeze({ ...this.#callerOf(token), workload: consoleWorkload }), token, objection);
  }

  /** Sets which of a token's claims each caller has from now on. */
  keepClaims(names: readonly string[]): void {
    this.#claimNames = names;
    this.#sessions = new WeakMap();
  }

  async close(): Promise<void> {
    this.tls.close();
    this.#lapses.close();
    await this.#tokens.close();
  }

  #clientOf(peer: Peer, headers: RequestHeaders | undefined): Client {
    if (this.#forwarding?.isProxy(peer)) return this.#forwarding.callerBehind(peer, headers);
    this.#forwarding?.refuseMislisted(peer);
    return peer;
  }

  #admit(presented: Client | undefined, token: AccessToken | undefined): Session {
    const bound = token?.boundTo !== undefined;
    if (bound && token.boundTo !== presented?.thumbprint) {
      throw unauthenticated("The token is bound to a client certificate that this connection did not present");
    }
    const peer = this.requires !== "token" || bound || (presented && "proxy" in presented) ? presented : undefined;
    const objection = this.#refusalReason(peer, token, clock.now());
    if (objection) throw unauthenticated(objection);
    return this.#sessions.get(token ?? absent)?.get(peer ?? absent) ?? this.#newSession(peer, token);
  }

  /** Checks what can change after verification, such as expiry and revocation. Returns the reason to refuse, if any. */
  #refusalReason(peer: Client | undefined, token: AccessToken | undefined, now: number): string | undefined {
    if (token && now >= token.expiresAt) return "The token has expired";
    if (token?.key.withdrawn) return "The issuer has withdrawn the key that signed the token";
    return peer && this.#objectionTo(peer, now);
  }

  #objectionTo(client: Client, now: number): string | undefined {
    const { trust } = this.tls;
    if (!("proxy" in client)) return client.certificate && trust?.objection(client, now);
    const toProxy = this.#objectionTo(client.proxy, now);
    if (toProxy) return `The proxy is refused. ${toProxy}`;
    if (now >= client.expiresAt) return "The client certificate has expired";
    return client.certified && trust?.objectionToForwarded(client.certified, now);
  }

  #callerOf({ caller, text }: AccessToken): Caller {
    if (this.#claimNames.length === 0) return caller;
    return deepFreeze({ ...caller, claims: claimsNamed(decodeJwt(text) as JsonObject, this.#claimNames) });
  }

  #newSession(peer: Client | undefined, token: AccessToken | undefined): Session {
    const claimed = token ? this.#callerOf(token) : this.#callerWithoutToken;
    const objection: Objection = (now) => this.#refusalReason(peer, token, now);
    const caller = deepFreeze({
      ...claimed,
      ...(this.requires !== "token" && { workload: peer?.workload }),
      ...(peer && "proxy" in peer && { forwardedBy: nameOfProxy(peer.proxy) }),
    });
    if (caller.workload === consoleWorkload) throw unauthenticated(`Only the console may be ${consoleWorkload}`);
    const session = this.#sessionOf(caller, token, objection);
    const byPeer = this.#sessions.get(token ?? absent) ?? new WeakMap();
    this.#sessions.set(token ?? absent, byPeer.set(peer ?? absent, session));
    return session;
  }

  #sessionOf(caller: Caller, token: AccessToken | undefined, objection: Objection): Session {
    return {
      caller,
      owner: ownerKey(caller),
      bearer: () => token && { issuer: token.issuer, token: token.text, expiresAt: token.expiresAt },
      watch: (lapsed) => this.#lapses.watch(objection, lapsed),
    };
  }
}
