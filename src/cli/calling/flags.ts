/** The options of every command that calls an agent. */

import { type Command, Option } from "commander";
import { collectRepeated, jsonOption } from "../options.js";
import type { JsonFlag } from "../output.js";

export interface CertificateFlags extends JsonFlag {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly as?: string;
}

export interface CallerFlags extends CertificateFlags {
  readonly url?: string;
  readonly token?: string;
  readonly scope?: readonly string[];
  readonly workload?: string;
  readonly signer?: string;
  readonly extension?: readonly string[];
}

export function withCertificate(command: Command): Command {
  return command
    .addOption(jsonOption())
    .optionsGroup("Connection:")
    .addOption(
      new Option(
        "--as <name>",
        "be this caller of `warden dev`; NAME@AGENT calls another agent that it serves",
      ).conflicts(["cert", "key", "token"]),
    )
    .option("--ca <file>", "the CAs to trust (WARDEN_CA)")
    .option("--cert <file>", "the client certificate (WARDEN_CERT)")
    .option("--key <file>", "its key (WARDEN_KEY)");
}

export function withCaller(command: Command): Command {
  return withCertificate(command)
    .option("--url <url>", "the agent's HTTPS address (WARDEN_URL)")
    .option("--token <token>", "the bearer token (WARDEN_TOKEN, which other users of the machine cannot see)")
    .option("--scope <scope>", "with --as, a scope to ask for; repeatable", collectRepeated)
    .option("--extension <uri>", "an extension to ask for; repeatable", collectRepeated)
    .option("--workload <uri>", "the identity that the agent's certificate must have")
    .option("--signer <file>", "a JWKS file; one of its keys must have signed the card");
}
