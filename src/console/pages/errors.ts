/** The pages that say what went wrong, and what to do next. */

import { errorKinds, type Reason, type WardenError } from "../../core/errors.js";
import { type Content, html, visible } from "../html/html.js";
import { field, type Link, message, warningSign } from "../html/layout.js";

export interface Page {
  readonly title: string;
  readonly body: Content;
  readonly status?: number;
}

const home: Link = { label: "Go to your inbox", path: "/approvals" };

export function problemPage(status: number, title: string, advice: Content, action = home, extra?: Content): Page {
  return { status, title, body: message(title, html`<p>${advice}</p>${extra}`, action, warningSign) };
}

function reference(id: string | undefined): Content {
  return id && html`<p><small>If you ask for help, quote <code>${id}</code></small></p>`;
}

const tryLater = "Wait a moment, and then reload this page.";

/** The title for each reason, with advice where the error's own message is not written for people. */
const wording: Partial<Record<Reason, readonly [title: string, advice?: string]>> = {
  TASK_NOT_FOUND: ["This task is not available", "It may belong to someone else, or it may have been deleted."],
  NOT_FOUND: [
    "This is not available",
    "It may have been decided, withdrawn or deleted, it may have expired, or it may be for someone else.",
  ],
  TASK_NOT_CANCELABLE: ["The task has already ended"],
  PERMISSION_DENIED: ["You do not have access", "Your organization's policy does not allow this for your account."],
  UNAUTHENTICATED: ["Your sign-in was not accepted"],
  INVALID_ARGUMENT: ["That could not be used"],
  RESOURCE_EXHAUSTED: ["Too much is going on at once", tryLater],
  UNAVAILABLE: ["The service is not available right now", tryLater],
  INTERNAL: ["Something went wrong on our side", tryLater],
};

export function errorPage({ reason, message: cause, details: { metadata } }: WardenError): Page {
  const [title, advice] = wording[reason] ?? ["That did not work"];
  const action = reason === "UNAUTHENTICATED" ? signInAgain : home;
  const id = metadata?.decisionId ?? metadata?.errorId;
  return problemPage(errorKinds[reason].http, title, advice ?? visible(`${cause}.`), action, reference(id));
}

export const signInAgain: Link = { label: "Sign in", path: "/sign-in?again=1" };

export const noSuchPage = problemPage(404, "There is no such page", "Check the address, or start from your inbox.");

export const closedRequestPage = problemPage(
  410,
  "This request is closed",
  "Someone else has already decided it, so it needs nothing from you.",
);

export const foreignFormPage = problemPage(
  403,
  "That form was not accepted",
  "It came from another site or from an earlier session, so nothing was changed. Open the page again and retry.",
);

export const tooLargePage = problemPage(413, "That is too much text", "Nothing was changed. Go back and shorten it.");

export function bannedPage(decisionId: string | undefined): Page {
  const advice = "Your organization's policy blocks this account, and you are signed out.";
  const action = { ...signInAgain, label: "Use another account" };
  return problemPage(403, "Your access has been withdrawn", advice, action, reference(decisionId));
}

/** `typed` is what the person had written in the form, so that they can copy it. */
export function sessionEndedPage(signIn: string, typed: string | null): Page {
  const kept = typed ? field("kept", "What you wrote", html`<textarea id="kept" readonly>${typed}</textarea>`) : "";
  const action = { label: "Sign in", path: signIn };
  return problemPage(401, "Your session has ended", "Nothing was changed. Sign in, and do it again.", action, kept);
}
