/** The versions of A2A that the server and the client speak. 0.3 is spoken over JSON-RPC alone. */
export type Version = "1.0" | "0.3";

/** Returns the version that a header or a card names, without its patch number, if we speak it. */
export function versionIn(text: string): Version | undefined {
  return /^(1\.0|0\.3)(\.\d+)?$/.exec(text)?.[1] as Version | undefined;
}

/** The header in which a call asks for extensions, and its response names the active ones. */
export const extensionsHeader: Readonly<Record<Version, string>> = {
  "1.0": "a2a-extensions",
  "0.3": "x-a2a-extensions",
};
