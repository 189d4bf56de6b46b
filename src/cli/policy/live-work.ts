/** `warden policy diff --config`: judges every stored task under both policies. It only reads the store. */
import { accessTo } from "../../gates/access.js";
import { outlookOf } from "../../gates/outlook.js";
import type { Policy } from "../../policy/policy.js";
import { isParked, isTerminal } from "../../protocol/states.js";
import type { LiveWork, TaskCount } from "../../review/live-work.js";
import { readStoreConfig } from "../../server/config.js";
import { storedTasks } from "../../server/stored-tasks.js";

const maxTaskIds = 20;

export async function liveWorkOf(configFile: string, before: Policy, after: Policy): Promise<LiveWork> {
  const none = (): TaskCount => ({ count: 0, taskIds: [] });
  const parked = { freed: none(), rejected: none(), changed: none() };
  const requests = { opened: none(), closed: none() };
  const results = { opened: none(), closed: none() };
  const unknown = none();
  let tasks = 0;
  for await (const record of storedTasks(readStoreConfig(configFile))) {
    tasks++;
    const add = (to: TaskCount, amount = 1): void => {
      to.count += amount;
      if (amount > 0 && to.taskIds.length < maxTaskIds) to.taskIds.push(record.id);
    };
    if (record.damaged) add(unknown);
    else if (isTerminal(record.state)) {
      const [old, proposed] = [accessTo(before, record.owner, record), accessTo(after, record.owner, record)];
      if (proposed.checks.some(({ lacksClaims }) => lacksClaims)) add(unknown);
      else if ((old.sees === "all") !== (proposed.sees === "all"))
        add(old.sees === "all" ? results.closed : results.opened);
    } else if (isParked(record.state)) {
      const [old, proposed] = [outlookOf(before, record), outlookOf(after, record)];
      if (proposed.lacksClaims) add(unknown);
      if (proposed.lacksClaims || (old.outcome === proposed.outcome && String(old.needs) === String(proposed.needs)))
        continue;
      add({ allow: parked.freed, deny: parked.rejected, needs: parked.changed }[proposed.outcome]);
      add(requests.opened, proposed.requests.filter((key) => !old.requests.includes(key)).length);
      add(requests.closed, old.requests.filter((key) => !proposed.requests.includes(key)).length);
    }
  }
  return { tasks, parked, requests, results, unknown };
}
