import { Agent, fetch } from "undici";
import { onTestFinished } from "vitest";
import type { Person } from "./oidc-login.js";
import { sparePort } from "./ports.js";
import { createWorld } from "./site.js";

/** A world whose provider signs these people in, for consoles on `count` addresses. */
export async function createConsoleWorld(people: Record<string, Person>, count = 1, clients = {}) {
  const ports: number[] = [];
  while (ports.length < count) ports.push(await sparePort());
  const urls = ports.map((port) => `https://localhost:${port}`);
  const redirectUris = urls.flatMap((url) => [`${url}/callback`, `${url}/connections/corp/callback`]);
  const world = await createWorld({ clients, login: { people, redirectUris } });

  /** The `console` section for the address of this number. A replica listens on another port. */
  const settings = (index = 0, port = ports[index]) => ({
    listen: `127.0.0.1:${port}`,
    url: urls[index],
    issuer: "corp",
    client: { id: "console", secret: "console-secret" },
  });

  /** A client that keeps cookies and follows redirects, as a browser without scripts does. */
  function visitor(url = urls[0] as string) {
    const dispatcher = new Agent({ connect: { ca: world.pki.ca }, maxHeaderSize: 65_536 });
    onTestFinished(() => dispatcher.destroy());
    const cookies = new Map<string, string>();
    const cookie = () => [...cookies].map((pair) => pair.join("=")).join("; ");
    const raw = (path: string, init: any = {}) =>
      fetch(new URL(path, url), {
        ...init,
        dispatcher,
        redirect: "manual",
        headers: { cookie: cookie(), ...init.headers },
      });

    async function open(path: string, { follow = true, ...init }: any = {}) {
      const response = await raw(path, init);
      for (const line of response.headers.getSetCookie()) {
        const [, name, value] = /^(.*?)=([^;]*)/.exec(line) as string[];
        if (value) cookies.set(name, value);
        else cookies.delete(name);
      }
      const [html, location] = [await response.text(), response.headers.get("location")];
      if (location && follow) return open(new URL(location, response.url).href);
      const text = html
        .replace(/<head>.*<\/head>/s, "")
        .replace(/<\/?(bdi|strong|code)>/g, "")
        .replace(/<.*?>/gs, " ")
        .replace(/\s+/g, " ");
      const hidden = Object.fromEntries(
        [...html.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g)].map((each) => each.slice(1)),
      );
      const link = (pattern: RegExp) =>
        [...html.matchAll(/href="(.*?)"/g)]
          .map(([, each]) => each.replaceAll("&amp;", "&"))
          .filter((each) => pattern.test(each));
      return { status: response.status, url: response.url, headers: response.headers, html, text, hidden, link };
    }
    const post = (path: string, form: Record<string, string>, init: object = {}) =>
      open(path, { method: "POST", body: new URLSearchParams(form), ...init });
    /** Opens a page, and logs in if the provider asks. */
    async function signIn(user: string, path = "/", init: object = {}) {
      const page = await open(path);
      return page.url.includes("/interaction/") ? post(page.url, { user }, init) : page;
    }
    return { cookies, raw, open, post, signIn };
  }
  return { ...world, urls, settings, visitor };
}
