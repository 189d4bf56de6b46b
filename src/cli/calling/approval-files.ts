import { join } from "node:path";
import { listApprovals } from "../../client/pages.js";
import { isJsonObject, type Json } from "../../core/json.js";
import type { Approval, Attachment } from "../../gen/warden/v1/approvals.js";
import { warn } from "../output.js";
import { withConnection } from "./caller.js";
import { downloadOf, safeName, saveFiles } from "./files.js";
import type { OutcomeFlags } from "./outcome.js";

type Shown = Pick<Attachment, "filename" | "url" | "sha256" | "size"> & { readonly downloadPath?: string };

/** The message's files, and those that a call to another agent would send. */
function filesShownBy({ attachments, details }: Approval): Shown[] {
  const sent: Json | undefined = isJsonObject(details) ? details.files : undefined;
  const kept = (Array.isArray(sent) ? sent : []).filter(isJsonObject).filter(({ url, sha256 }) => url && sha256);
  return [...attachments.filter(({ downloadPath }) => downloadPath), ...(kept as unknown as Shown[])];
}

/** Saves the files of a request, so that its approver can look at them. */
export function download(id: string, flags: OutcomeFlags): Promise<void> {
  return withConnection(flags, async (connected) => {
    const { connection, options } = connected;
    for await (const approval of listApprovals(connection, options)) {
      if (approval.id !== id) continue;
      if (approval.needs.length > 0) throw new Error(`The request takes a token with ${approval.needs.join(" and ")}.`);
      const files = filesShownBy(approval).map(({ filename, url, downloadPath, sha256, size }) => {
        const stored = { url: String(downloadPath ?? url), sha256, size };
        return { name: safeName(String(filename)), download: downloadOf(connected, stored, String(filename)) };
      });
      if (files.length === 0) warn("The request has no files.");
      return saveFiles(flags.out ?? join("warden-files", safeName(id)), files);
    }
    throw new Error("There is no open request with this id that the caller may decide.");
  });
}
