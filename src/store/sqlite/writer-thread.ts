/** The thread that writes to SQLite, so that no call waits behind another's fsync. */
import { parentPort, workerData } from "node:worker_threads";
import Database from "better-sqlite3";
import { type BoundStatement, batchWriter } from "./batches.js";

const db = new Database(workerData as string, { fileMustExist: true });
db.pragma("synchronous = FULL");
// A checkpoint writes each page once, however often it changed, so less frequent checkpoints write less in total.
db.pragma("wal_autocheckpoint = 8000");
// What retention deletes must not linger in free pages.
db.pragma("secure_delete = ON");

const commit = batchWriter(db);

parentPort?.on("message", (bound: BoundStatement[] | "close") => {
  if (bound !== "close") return parentPort?.postMessage(commit(bound));
  db.close();
  parentPort?.close();
});
