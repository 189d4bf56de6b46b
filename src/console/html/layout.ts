/** The frame of every page, and the blocks that pages are built from. */

import { assetPath } from "../assets.js";
import { type Content, type Html, html, visible, visibleText } from "./html.js";
import type { Tone } from "./words.js";

export interface Link {
  readonly label: Content;
  readonly path: string;
  readonly isCurrent?: boolean;
}

export interface Frame {
  readonly agentName: string;
  /** A line above every page. */
  readonly banner?: Content;
  /** Absent on the pages that are shown before sign-in. */
  readonly person?: { readonly name: string; readonly sections: readonly Link[]; readonly formToken: Html };
}

const shield = (sign: string): Html =>
  html`<svg viewBox="0 0 24 24" aria-hidden="true"><path d="M12 2 4 5v6.5c0 4.8 3.3 8.8 8 10.5 4.7-1.7 8-5.7 8-10.5V5z"/><path d="${sign}"/></svg>`;
const logo = shield("m8.5 12 2.5 2.5 4.5-5");
export const warningSign = shield("M12 7.5v5m0 3.2v.1");

function links(label: string, kind: string, all: readonly Link[]): Html {
  const link = ({ label, path, isCurrent }: Link): Html =>
    html`<a href="${path}" aria-current="${isCurrent ? "page" : "false"}">${label}</a>`;
  return html`<nav class="${kind}" aria-label="${label}">${all.map(link)}</nav>`;
}

export function document({ agentName, banner, person }: Frame, title: string, body: Content): Html {
  const signedIn =
    person &&
    html`${links("Sections", "sections", person.sections)}
      <form class="account" method="post" action="/sign-out">
        ${person.formToken}<span><span class="unseen">Signed in as </span>${visible(person.name)}</span>
        <button class="quiet">Sign out</button>
      </form>`;
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${visibleText(`${title} · ${agentName}`)}</title>
<link rel="icon" href="${assetPath("icon.svg")}">
<link rel="stylesheet" href="${assetPath("console.css")}">
<script type="module" src="${assetPath("console.js")}"></script>
</head>
<body>
<header>
  <a class="skip" href="#main">Skip to the content</a>
  ${banner && html`<p class="banner">${banner}</p>`}
  <div class="bar"><a class="brand" href="/">${logo}${visible(agentName)}</a>${signedIn}</div>
</header>
<main id="main">${body}</main>
</body>
</html>`;
}

export function heading(title: Content, lead?: Content, back?: Link): Html {
  return html`<div class="heading">
    ${back && html`<a class="back" href="${back.path}">${back.label}</a>`}
    <h1>${title}</h1>
    ${lead && html`<p>${lead}</p>`}
  </div>`;
}

export function tabs(label: string, all: readonly Link[]): Html {
  return links(label, "tabs", all);
}

export function card(title: Content, body: Content): Html {
  return html`<section class="card"><h2>${title}</h2>${body}</section>`;
}

export function columns(main: Content, side: Content): Html {
  return html`<div class="columns"><div>${main}</div><div>${side}</div></div>`;
}

export function note(tone: Tone, body: Content): Html {
  return html`<div class="note ${tone}" role="${tone === "bad" ? "alert" : "status"}">${body}</div>`;
}

export function emptyState(title: string, advice: Content): Html {
  return html`<div class="empty">${logo}<h2>${title}</h2><p>${advice}</p></div>`;
}

/** A page that has one thing to say, such as an error. */
export function message(title: string, body: Content, action?: Link, sign = logo): Html {
  return html`<div class="message">${sign}<h1>${title}</h1>${body}
    ${action && html`<a class="button primary" href="${action.path}">${action.label}</a>`}</div>`;
}

export interface Row {
  readonly path: string;
  readonly title: Content;
  readonly detail: Content;
  readonly status: Content;
  readonly time: Content;
}

export function rows(all: readonly Row[]): Html {
  const row = ({ path, title, detail, status, time }: Row): Html =>
    html`<li><div><a href="${path}">${title}</a><p>${detail}</p></div><div class="aside">${status}<small>${time}</small></div></li>`;
  return html`<ul class="rows">${all.map(row)}</ul>`;
}

export function nextPage(label: string, path: string | undefined | false): Content {
  return path && html`<p class="more"><a class="button" rel="next" href="${path}">${label}</a></p>`;
}

export function field(id: string, label: Content, control: Html, hint?: Content): Html {
  return html`<div class="field"><label for="${id}">${label}</label>${control}${hint && html`<small>${hint}</small>`}</div>`;
}

/** `options` has each value with its label. */
export function select(name: string, options: readonly (readonly [string, string])[], chosen = ""): Html {
  const option = ([value, label]: readonly [string, string]): Html =>
    html`<option value="${value}" ${value === chosen && "selected"}>${visibleText(label)}</option>`;
  return html`<select id="${name}" name="${name}">${options.map(option)}</select>`;
}
