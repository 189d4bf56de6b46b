/** Everything that an approval is bound to, beside its targets. If the skill can read it, this shows it. */

import { isJsonObject, type Json } from "../../core/json.js";
import type { Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import type { Approval } from "../../gen/warden/v1/approvals.js";
import { isFile } from "../../protocol/parts.js";
import type { OpenRequest } from "../../service/console/requests.js";
import { storedFilePath } from "../download.js";
import { facts, fields, file, partContent } from "../html/fields.js";
import { type Content, visible } from "../html/html.js";
import { card } from "../html/layout.js";

/** Shows a value, unless it is an empty list or object. */
function unlessEmpty(value: unknown): Content {
  const isEmpty = (Array.isArray(value) || isJsonObject(value)) && Object.keys(value).length === 0;
  return value !== undefined && !isEmpty && fields(value as Json);
}

function extraPart(part: Part): Content {
  return facts([
    ["Content", partContent(part)],
    ["Name", !isFile(part) && part.filename && visible(part.filename)],
    ["Media type", part.mediaType && visible(part.mediaType)],
    ["Metadata", unlessEmpty(part.metadata)],
  ]);
}

function restOf({ skill, message, extensions, acceptedOutputModes }: Approval): Content {
  const {
    parts = [],
    metadata = {},
    contextId,
    referenceTaskIds,
    extensions: used,
  } = message ?? ({} as Partial<Message>);
  // The skill is in the page's heading already.
  const others = Object.entries(metadata).filter(([key, value]) => key !== "skillId" || value !== skill);
  const all = [
    ...parts.map((part) => ["Further part", extraPart(part)] as const),
    ["Metadata", unlessEmpty(Object.fromEntries(others))],
    ["Conversation that it continues", contextId && fields(contextId)],
    ["Tasks it refers to", unlessEmpty(referenceTaskIds)],
    ["Extensions in the message", unlessEmpty(used)],
    ["Extensions asked for", unlessEmpty(extensions)],
    ["Formats asked for", unlessEmpty(acceptedOutputModes)],
  ] as const;
  return all.some(([, value]) => value) && card("Also sent with the request", facts(all));
}

export function requestContent({ approval, filesInDetails }: OpenRequest): Content {
  const { input, details, answers, attachments } = approval;
  const answered = unlessEmpty(answers);
  const files = [
    ...attachments.map((each) => file({ ...each, download: each.downloadPath })),
    ...filesInDetails.map((each) =>
      file({ ...each, filename: "Named in the details", download: storedFilePath(each.url) }),
    ),
  ];
  return [
    card("The request", fields((input ?? null) as Json)),
    details !== undefined && card("Details from the agent", fields(details as Json)),
    answered && card("The requester's answers", answered),
    files.length > 0 && card("Files", files),
    restOf(approval),
  ];
}
