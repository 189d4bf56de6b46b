import { onTestFinished } from "vitest";
import { newId } from "../../src/core/id.js";
import { RowKind } from "../../src/store/events.js";
import { openKeys } from "../../src/store/keys/keys.js";
import { Store } from "../../src/store/store.js";
import { folder } from "./folder.js";
import { quietTelemetry } from "./telemetry.js";

export const keys = openKeys(folder());
export const [working, completed, inputRequired] = [2, 3, 6];

export const locationOf = (store: string) =>
  store.startsWith("sqlite:")
    ? ({ kind: "sqlite", file: store.slice("sqlite:".length) } as const)
    : ({ kind: "postgres", url: store } as const);

/** A store that is closed when the test ends, unless the test has closed it. */
export async function openStore(
  name: string,
  { withKeys = keys, finished = onTestFinished, blockedSeconds = 300 } = {},
) {
  const telemetry = quietTelemetry();
  const store = await Store.open(locationOf(name), {
    keys: withKeys,
    owner: { name: "Test" },
    blockedSeconds,
    telemetry,
  });
  const close = store.close.bind(store);
  let closing: Promise<void> | undefined;
  finished(() => store.close());
  return Object.assign(store, { logs: telemetry.logs, close: () => (closing ??= close()) });
}

/** A write of these entries to a task, new unless `follows` says otherwise. */
export function change(
  entries: string[],
  {
    id = newId(),
    follows = 0,
    messageKey,
    stateBefore = 0,
    writer = 1,
    followsWriter = 1,
    kinds = [],
    ...row
  }: any = {},
) {
  const seq = follows + entries.length;
  const events = entries.map((value) => ({ $case: "entry" as const, value }));
  const usual = { tenant: "acme", owner: "sam", skill: "echo", context_id: "c", state: completed, status_at: 1 };
  return {
    id,
    task: {
      follows,
      seq,
      events,
      writer,
      followsWriter,
      kinds,
      messageKey,
      stateBefore,
      row: { id, ...usual, seq, wake_at: null, ...row, worker: row.worker ?? (row.state === 2 ? "w" : null) },
    },
    audit: [{ id: newId(), time: new Date().toISOString(), kind: "invoke", outcome: "allow", taskId: id } as const],
  };
}

export async function entriesOf(store: Store, id: string, after = { seq: 0, writer: 0 }) {
  const entries = [];
  for await (const { events } of store.tasks.eventsAfter(id, after, Object.values(RowKind)))
    entries.push(...events.map(({ value }) => value));
  return entries;
}
