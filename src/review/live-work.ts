/** What a proposed policy would do to the tasks in a store. */
export interface LiveWork {
  /** How many tasks were looked at. */
  readonly tasks: number;
  /** Parked tasks that would stop waiting for proofs, be rejected, or wait for other proofs, when they next resume. */
  readonly parked: { readonly freed: TaskCount; readonly rejected: TaskCount; readonly changed: TaskCount };
  /** The approval requests that would be opened for parked tasks, and the open ones that would close. */
  readonly requests: { readonly opened: TaskCount; readonly closed: TaskCount };
  /** Finished tasks whose owners could newly read them, or no longer. */
  readonly results: { readonly opened: TaskCount; readonly closed: TaskCount };
  /** Tasks that cannot be judged, because the policy names a claim that was not kept or the log is damaged. */
  readonly unknown: TaskCount;
}

export interface TaskCount {
  count: number;
  /** The first few of the tasks. */
  readonly taskIds: string[];
}
