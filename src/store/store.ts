/**
 * The one store, over either driver. What it promises:
 * - `commit` resolves only when the whole write is on disk, and readers and followers see nothing sooner.
 * - A write names the event that it follows, and gets `Conflict` unless the log ends with it. So no log has a hole.
 * - A message key is accepted once.
 */

import type { Telemetry } from "../telemetry/telemetry.js";
import { AuditSearch } from "./audit/search.js";
import { AuditTrimmer } from "./audit/trimmer.js";
import { Committer } from "./committer.js";
import { Compaction } from "./compaction.js";
import type { Driver, Replica } from "./driver.js";
import { Expiry } from "./expiry.js";
import { plainFault, read } from "./fault.js";
import type { FaultPoints } from "./fault-points.js";
import { Feed } from "./feed.js";
import { FileTable } from "./files/file-table.js";
import { Files } from "./files/files.js";
import type { S3Location } from "./files/s3-location.js";
import { openShelves, type Shelves } from "./files/shelves.js";
import type { KeyRing } from "./keys/key-ring.js";
import { KeyRotation } from "./keys/key-rotation.js";
import { openDriver, openDriverBeside, type StoreLocation } from "./location.js";
import { migrate, readKeyId, requireCurrentFormat, type StoreOwner } from "./migrations.js";
import { operatorReplica } from "./operator-replica.js";
import { ApprovalQueue } from "./tables/approval-queue.js";
import { CancelRequests } from "./tables/cancel-requests.js";
import { ConnectionTable } from "./tables/connection-table.js";
import { People, SessionTable } from "./tables/console-tables.js";
import { NotificationTable } from "./tables/notification-table.js";
import { TokenCounts } from "./tables/token-counts.js";
import { WebhookTable } from "./tables/webhook-table.js";
import { TaskLists } from "./task-lists.js";
import { TaskReader } from "./task-reader.js";
import type { TaskChange, Write } from "./write.js";

export interface StoreSettings {
  readonly keys: KeyRing;
  readonly owner: StoreOwner;
  /** How long the lease is kept while the event loop is blocked. */
  readonly blockedSeconds: number;
  readonly telemetry: Telemetry;
  readonly faults?: FaultPoints;
  /** Where new files go, if not into the database. */
  readonly files?: S3Location;
}

export class Store {
  readonly keys: KeyRing;
  readonly keyRotation: KeyRotation;
  readonly tasks: TaskReader;
  readonly lists: TaskLists;
  readonly approvals: ApprovalQueue;
  readonly webhooks: WebhookTable;
  readonly notifications: NotificationTable;
  readonly cancelRequests: CancelRequests;
  readonly auditTrimmer: AuditTrimmer;
  readonly expiry: Expiry;
  readonly tokens: TokenCounts;
  readonly files: Files;
  readonly feed: Feed;
  readonly sessions: SessionTable;
  readonly people: People;
  readonly connections: ConnectionTable;
  readonly auditSearch: AuditSearch;
  readonly compaction: Compaction;
  readonly #commitListeners: ((change: TaskChange) => void)[] = [];
  readonly #cancelListeners: ((taskId: string) => void)[] = [];
  readonly #reconnectListeners: (() => Promise<void>)[] = [];
  readonly #driver: Driver;
  readonly #faults: FaultPoints | undefined;
  #replica!: Replica;
  #committer!: Committer;

  private constructor(
    driver: Driver,
    shelves: Shelves,
    { keys, faults, telemetry }: Omit<StoreSettings, "owner" | "blockedSeconds">,
  ) {
    this.#faults = faults;
    this.#driver = driver;
    this.tasks = new TaskReader(driver.db);
    this.lists = new TaskLists(driver.db);
    this.approvals = new ApprovalQueue(driver.db);
    this.webhooks = new WebhookTable(driver.db);
    this.notifications = new NotificationTable(driver.db);
    this.cancelRequests = new CancelRequests(driver.db);
    this.auditTrimmer = new AuditTrimmer(driver.db, keys);
    this.expiry = new Expiry(driver.db);
    this.tokens = new TokenCounts(driver.db);
    const commit = (queries: Write["queries"]): Promise<void> => this.commit({ queries });
    this.keys = keys;
    this.keyRotation = new KeyRotation(driver.db, keys, commit);
    this.files = new Files({ table: new FileTable(driver.db), shelves, log: telemetry.log, commit });
    this.compaction = new Compaction(driver);
    this.sessions = new SessionTable(driver.db);
    this.connections = new ConnectionTable(driver.db, keys);
    this.people = new People(driver.db);
    this.auditSearch = new AuditSearch(driver.db);
    this.feed = new Feed(this.tasks);
  }

  static async open(location: StoreLocation | Driver, settings: StoreSettings): Promise<Store> {
    const { keys, owner, telemetry } = settings;
    let driver: Driver | undefined;
    try {
      driver = "kind" in location ? await openDriver(location, telemetry) : location;
      await migrate(driver, keys.ids, owner);
      keys.use((await readKeyId(driver.db)) as string);
      const store = new Store(driver, await openShelves(driver, settings.files), settings);
      await store.#join(settings);
      return store;
    } catch (error) {
      await driver?.close();
      throw new Error(`The store cannot be opened: ${plainFault(error).message}`);
    }
  }

  /** Opens an existing store for an operator's command. Its writes are guarded like a replica's, so servers may be running. */
  static async openBeside(
    location: StoreLocation,
    settings: Pick<StoreSettings, "keys" | "files" | "telemetry">,
  ): Promise<Store> {
    let driver: Driver | undefined;
    try {
      driver = await openDriverBeside(location, settings.telemetry);
      await requireCurrentFormat(driver.db, settings.keys.ids);
      settings.keys.use((await readKeyId(driver.db)) as string);
      const store = new Store(driver, await openShelves(driver, settings.files), settings);
      store.#writeAs(operatorReplica, settings);
      return store;
    } catch (error) {
      await driver?.close();
      throw new Error(`The store cannot be opened: ${plainFault(error).message}`);
    }
  }

  async #join(settings: StoreSettings): Promise<void> {
    const { telemetry, blockedSeconds } = settings;
    const replica = await this.#driver.join(
      {
        onNotice: ({ kind, taskId }) => {
          if (kind === "cancel") for (const listener of this.#cancelListeners) listener(taskId);
          else this.feed.catchUp(taskId);
        },
        onReconnected: async () => {
          for (const listener of this.#reconnectListeners) await listener();
        },
        onNoticesLost: () =>
          this.feed.review().catch((error) => telemetry.log.debug({ err: error }, "Streams could not be reviewed")),
      },
      blockedSeconds,
    );
    this.#writeAs(replica, settings);
  }

  #writeAs(replica: Replica, { keys, telemetry }: Pick<StoreSettings, "keys" | "telemetry">): void {
    this.#replica = replica;
    this.#committer = new Committer({
      driver: this.#driver,
      replica: this.#replica,
      tasks: this.tasks,
      keys,
      telemetry,
      committed: (change) => {
        this.feed.publish(change);
        for (const listener of this.#commitListeners) listener(change);
        // A new task cannot have followers on other replicas yet, so its first commit needs no notice.
        if (change.follows > 0) this.#replica.notify({ kind: "changed", taskId: change.row.id });
      },
    });
  }

  /** Calls `listener` whenever this replica has committed a change to a task. */
  onCommit(listener: (change: TaskChange) => void): void {
    this.#commitListeners.push(listener);
  }

  /** Calls `listener` whenever another replica wants a task canceled. */
  onCancelRequest(listener: (taskId: string) => void): void {
    this.#cancelListeners.push(listener);
  }

  /** Calls `listener` whenever the database is back after an outage, and again for as long as it rejects. */
  onReconnect(listener: () => Promise<void>): void {
    this.#reconnectListeners.push(listener);
  }

  /** False while the database has not answered for about a second. */
  get responds(): boolean {
    return this.#driver.responds();
  }

  get replica(): Replica {
    return this.#replica;
  }

  /** How many writes wait for a transaction. */
  get queueDepth(): number {
    return this.#committer.depth;
  }

  /** Rejects with `Conflict`, or as UNAVAILABLE when it is not known whether the write went through. */
  commit(write: Write): Promise<void> {
    return this.#faults ? this.#commitThrough(this.#faults, write) : this.#committer.commit(write);
  }

  async #commitThrough(faults: FaultPoints, write: Write): Promise<void> {
    await faults.beforeCommit?.(write);
    await this.#committer.commit(write);
    await faults.afterCommit?.(write);
  }

  /** See `Driver.purge`. */
  async purge(): Promise<boolean> {
    return (await this.#driver.purge?.()) ?? true;
  }

  async answers(): Promise<boolean> {
    return read(this.#driver.db.selectFrom("meta").select("name").limit(1)).then(
      () => true,
      () => false,
    );
  }

  async close(): Promise<void> {
    await this.files.close();
    await this.#committer.idle();
    await this.#replica.leave();
    await this.#driver.close();
  }
}
