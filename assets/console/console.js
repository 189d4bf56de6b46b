/** Shows times in the reader's zone, and keeps a task's page up to date. Every page also works without this script. */

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const pauseMs = 500;
const retryMs = 3000;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time[time.hasAttribute("data-exact") ? "textContent" : "title"] = localTime.format(new Date(time.dateTime));
  }
}

const live = () => document.getElementById("live");
const announce = (text) => document.getElementById("live-status").replaceChildren(text);
let source;
let shownMarkup = live()?.outerHTML;
let isRefreshing = false;
let isStale = false;

/** Swaps the content, and keeps what the reader has opened or focused. */
function replaceContent(next) {
  // A needless swap would drop a selection, or a click that is under way.
  if (next.outerHTML === shownMarkup) return;
  shownMarkup = next.outerHTML;
  const focused = document.activeElement?.id;
  const opened = [...live().querySelectorAll("details[open]")].map(({ id }) => id);
  const stateBefore = document.getElementById("state").textContent;
  showLocalTimes(next);
  live().replaceWith(next);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus();
  const state = document.getElementById("state").textContent;
  if (state !== stateBefore) announce(`The task is now: ${state}`);
}

async function loadContent() {
  const response = await fetch(location.href, { redirect: "manual" });
  if (response.status >= 500 || response.status === 429) throw new Error(`The server answered ${response.status}`);
  const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  // The session has ended or access was withdrawn, and the server's own page says which.
  if (!next) return location.reload();
  replaceContent(next);
  if (!next.dataset.events) source?.close();
}

/** Runs one request at a time, however fast the task changes. */
async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    await loadContent().catch(() => {
      isStale = true;
    });
    await new Promise((resolve) => setTimeout(resolve, isStale && source?.readyState !== 1 ? retryMs : pauseMs));
  }
  isRefreshing = false;
}

/** Listens only while the page is in view, because browsers allow few connections to one server. */
function listen() {
  source?.close();
  const events = live()?.dataset.events;
  if (!events || document.hidden) return;
  source = new EventSource(events);
  source.addEventListener("message", ({ data }) => data !== live().dataset.version && refresh());
  source.addEventListener("error", ({ target }) => {
    // A browser reconnects by itself, except after an error status.
    if (target.readyState !== EventSource.CLOSED) return;
    refresh();
    setTimeout(listen, retryMs);
  });
}

showLocalTimes(document);
listen();
document.addEventListener("visibilitychange", listen);
