import type { Context } from "@opentelemetry/api";
import type { Admission } from "../../gates/admission.js";
import type { Session } from "../../identity/session.js";
import type { SkillScope } from "../../skill/scope.js";
import type { Skill } from "../../skill/skill.js";
import type { TaskLog } from "../../task/log.js";
import type { TaskRecord } from "../../task/record.js";
import type { WorkSpan } from "../../telemetry/work-span.js";
import type { Host } from "../host.js";
import type { RunControl, StepState } from "./control.js";
import type { Failures } from "./failures.js";
import type { Journal } from "./journal.js";

/** What the methods of a skill's `task` are built from. Each class behind them picks the parts that it needs. */
export interface RunParts extends Host {
  readonly skill: Skill;
  /** What the gates allowed this run. */
  readonly admission: Admission;
  /** The owner's call that started the run, if one did. */
  readonly session: Session | undefined;
  readonly log: TaskLog;
  readonly record: TaskRecord;
  readonly control: RunControl;
  readonly journal: Journal;
  readonly failures: Failures;
  /** The async scope of the skill's code outside any step. */
  readonly scope: SkillScope<StepState>;
  readonly span: WorkSpan;
  readonly context: Context;
}
