/** Shows data as labelled fields. Nothing is shortened or folded away, because people approve what they see. */

import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";
import type { Part } from "../../gen/lf/a2a/v1/a2a.js";
import { mediaTypeOf } from "../../protocol/parts.js";
import { type Content, type Html, html, visible } from "./html.js";

/** Lists labels with their values. A row without a value is left out. */
export function facts(rows: readonly (readonly [label: Content, value: Content])[]): Html {
  const shown = rows.filter(([, value]) => value !== undefined && value !== false && value !== "");
  return html`<dl class="fields">${shown.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** Turns `contractId` or `contract_id` into "Contract id". Any other kind of name stays as it is. */
export function labelOf(key: string): string {
  if (!/^[a-z][a-z\d]*([A-Z_-][a-z\d]+)*$/.test(key)) return key;
  const words = key.replace(/[_-]|(?=[A-Z])/g, " ").toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

const placeholder = (words: string): Html => html`<span class="placeholder">${words}</span>`;

function objectFields(object: JsonObject): Html {
  const keys = Object.keys(object);
  if (keys.length === 0) return placeholder("No fields");
  // Two fields must not get the same label, or one could pass for the other.
  const areDistinct = new Set(keys.map(labelOf)).size === keys.length;
  const label = (key: string): Html =>
    key === "" ? placeholder("No name") : visible(areDistinct ? labelOf(key) : key);
  return facts(keys.map((key) => [label(key), fields(object[key] ?? null)]));
}

export function fields(value: Json): Html {
  if (isJsonObject(value)) return objectFields(value);
  if (Array.isArray(value)) {
    if (value.length === 0) return placeholder("No items");
    return html`<ol class="items">${value.map((item) => html`<li>${fields(item)}</li>`)}</ol>`;
  }
  if (value === null) return placeholder("No value");
  if (typeof value === "boolean") return html`${value ? "Yes" : "No"}`;
  if (value === "") return placeholder("Empty");
  return html`<span class="text">${visible(String(value))}</span>`;
}

export interface ShownFile {
  readonly filename: string;
  readonly mediaType?: string;
  readonly size?: number;
  /** The address that the file was given by. It is shown as text, because it may lead anywhere. */
  readonly url?: string;
  readonly sha256?: string;
  /** The console's own address for the file's content. */
  readonly download?: string;
}

const byteUnits = ["bytes", "kB", "MB", "GB"];

function sizeOf(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(bytes) / 3), byteUnits.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${byteUnits[power]}`;
}

export function file({ filename, mediaType = "", size = 0, url, sha256, download }: ShownFile): Html {
  const name = filename === "" ? placeholder("Unnamed file") : visible(filename);
  return html`<div class="file">
    <div>
      <strong>${name}</strong>
      <small>${visible([mediaType, size > 0 && sizeOf(size)].filter(Boolean).join(", "))}</small>
      ${url && html`<small>At <code>${visible(url)}</code></small>`}
      ${sha256 && html`<small>SHA-256 <code>${sha256}</code></small>`}
    </div>
    ${download && html`<a class="button" href="${download}">Download<span class="unseen"> ${name}</span></a>`}
  </div>`;
}

/** Shows a part's content. `download` is where to get it, if it is a file that this server has. */
export function partContent(part: Part, download?: string): Html {
  const { content, filename } = part;
  if (content?.$case === "text" || content?.$case === "data") return fields((content.value ?? null) as Json);
  const url = content?.$case === "url" ? content.value : undefined;
  return file({ filename, mediaType: mediaTypeOf(part), url, download });
}
