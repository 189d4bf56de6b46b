/** The console's style sheet, script and icon. Each address holds a digest of the file, so browsers may keep it. */

import { readFileSync } from "node:fs";
import { digest } from "../core/id.js";
import { packageFile } from "../core/manifest.js";

const types = { "console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml" };

export const assets = new Map(
  Object.entries(types).map(([name, type]) => {
    const text = readFileSync(packageFile(`assets/console/${name}`), "utf8");
    return [name, { type: `${type}; charset=utf-8`, text, version: digest(text) }];
  }),
);

export function assetPath(name: keyof typeof types): string {
  return `/assets/${name}?v=${assets.get(name)?.version}`;
}
