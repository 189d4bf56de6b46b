/** The tables, as `migrations.ts` leaves them. Times are milliseconds since 1970. */
export interface Tables {
  meta: { name: string; value: string };
  /** A summary of each task's events, for listing and scheduling. */
  tasks: {
    id: string;
    tenant: string;
    owner: string;
    skill: string;
    context_id: string;
    /** The protocol's number for the task's state. It is 0 for a direct reply, which is never listed. */
    state: number;
    status_at: number;
    seq: number;
    /**
     * The worker that runs the task, watches a callee for it, or still has to cancel its callees. An empty string once
     * the task is handed over.
     */
    worker: string | null;
    /** For a parked task, the time at which its wait expires. */
    wake_at: number | null;
    /** Who wrote its last event. */
    writer: number;
    /** The number of the last event that has been compacted. */
    compacted: number;
    /** 1 while compaction has work to do on it. */
    to_compact: number;
  };
  /** The events numbered after `follows`, up to `seq`, all by one writer. `kind` is a `RowKind`. */
  events: { task_id: string; follows: number; seq: number; writer: number; kind: number; body: Uint8Array };
  /** Each message that was accepted, by owner and message id. A row whose task was erased is its tombstone. */
  messages: { id: string; task_id: string };
  /** How many tasks are in each state except working. Each replica updates only the rows of its own slot. */
  counts: { tenant: string; owner: string; skill: string; state: number; slot: number; n: number };
  /** The language model tokens used on a day (days since 1970, UTC). An empty `owner` stands for the whole tenant. */
  token_counts: { day: number; tenant: string; owner: string; slot: number; n: number };
  /** The open approval requests; what they ask is in their task's events. */
  approvals: { id: string; task_id: string; tenant: string; role: string; requester: string };
  /** Each webhook, and how many of its task's events have been delivered. */
  webhooks: {
    task_id: string;
    registrant: string;
    id: string;
    /** Equal for all of one registrant's webhooks to the same address. */
    receiver: string;
    /** Encrypted. */
    registration: Uint8Array;
    sent: number;
    /** 0 once the task's last event is delivered, or delivery is abandoned. */
    open: number;
    /** The worker that is delivering to this webhook. */
    worker: string | null;
    failures: number;
    failing_since: number | null;
    retry_at: number;
  };
  /** Each file. `files/file-table.ts` explains its states. */
  files: {
    id: string;
    url: string;
    owner: string;
    /** 1 for a caller's upload, and 0 for a file that a task wrote. */
    uploaded: number;
    media_type: string;
    /** Until the file is whole, the bytes that it has taken of its owner's quota. */
    size: number;
    sha256: string | null;
    /** Where its bytes are: `store`, or `s3://bucket/prefix`. */
    place: string;
    expires_at: number | null;
  };
  /** Which tasks hold which files. */
  task_files: { task_id: string; file_id: string };
  /** The bytes of the files that are kept in the store. Blocks are numbered from 0, and all but the last are full. */
  file_blocks: { file_id: string; n: number; body: Uint8Array };
  /** `body` is the record's JSON, with the phrases of `abbreviations.ts` shortened. The MAC covers the whole JSON. */
  audit: { chain: number; seq: number; id: string; task_id: string | null; body: string; mac: string };
  /** The console's sessions that have not ended. */
  sessions: { id: string; expires_at: number };
  /** The `personKey` behind each task owner. Only a server with a console fills it. */
  owners: { owner: string; person: string };
  /** The audit record of each approval or rejection, by the `personKey` of who gave it. */
  verdicts: { person: string; id: string; approval_id: string };
  /** The last record that retention deleted from each chain. See `audit/checkpoint.ts`. */
  audit_checkpoints: { chain: number; seq: number; id: string; mac: string; seal: string };
  /** The approval requests that a receiver in `notify` has yet to be told of. `id` is the request's. */
  notifications: {
    receiver: string;
    id: string;
    task_id: string;
    skill: string;
    /** The worker that is making an attempt. Its claim ends at `retry_at`. */
    worker: string | null;
    failures: number;
    retry_at: number;
  };
  /** The accounts that people have connected. `person` is a `personKey`. */
  connections: {
    person: string;
    name: string;
    tenant: string;
    user_digest: string;
    /** A digest of the provider, the client and the scopes that the consent was given for. */
    terms: string;
    /** Encrypted. */
    tokens: Uint8Array;
    /** Changes with each consent and each refresh. */
    version: string;
    connected_at: number;
    /** The refresh that is under way, its worker, and when another may take over. */
    claim: string | null;
    claimed_by: string | null;
    claimed_until: number;
  };
  /** The parked tasks that go on when their owner has connected an account. */
  connection_waits: { task_id: string; person: string; name: string };
  cancel_requests: { task_id: string };
  /** The live replicas. A slot is the number of an audit chain too. */
  workers: { slot: number; id: string; lease_until: number };
}
