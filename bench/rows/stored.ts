/** What a call adds to the store's file, with its indexes and the unused parts of their pages. */
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { connectionCount } from "../load/grpc.js";
import { atMost, type Report } from "../report.js";
import { startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { echoing } from "./calls.js";
import { countEvidence } from "./evidence.js";

export async function storedBytes(rig: Rig, report: Report): Promise<void> {
  const work = "Bytes stored for a call";
  const server = await startOurs(rig);
  const ours = await echoing(rig, work, server);
  await ours.run({ inFlight: connectionCount, calls: rig.quick ? 64 : 30_000 });
  await countEvidence(report, work, server, ours.calls);

  const db = new Database(join(dirname(server.configFile), "data/warden.db"), { readonly: true });
  rig.defer(() => db.close());
  const parts = db
    .prepare<[], { name: string; bytes: number }>("select name, sum(pgsize) as bytes from dbstat group by name")
    .all()
    .map(({ name, bytes }) => ({ name, bytes: bytes / ours.calls }));
  const listed = parts.filter(({ bytes }) => bytes >= 5).map(({ name, bytes }) => `${name} ${Math.round(bytes)}`);
  report.goal({
    work: `${work} (${listed.join(", ")})`,
    samples: [parts.reduce((sum, { bytes }) => sum + bytes, 0)],
    unit: " B",
    must: atMost(1700, " B"),
  });
}
