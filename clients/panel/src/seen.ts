/** Telling the daemon what this viewer has seen. */

import type { Plan, Run } from "pilotd-client";
import { isPlan, panel } from "./panel.js";

let marked = "";

export function markShownAsSeen(): void {
  const { run, plan, needs } = panel;
  const hasFailed = needs.some((one) => one.kind === "failed" && one.plan_id === plan?.id);
  const work = run?.attention ? run : hasFailed ? plan : undefined;
  if (!work || marked === `${work.id} ${work.status_seq}`) return;
  marked = `${work.id} ${work.status_seq}`;
  markSeen(work).catch(panel.report);
}

export async function markSeen(work: Run | Plan): Promise<void> {
  const { pilot, store, inbox, host } = panel;
  const { id, seq } = work;
  if (isPlan(work)) await pilot.plan.mark_seen({ plan_id: id, seq });
  else store.put({ runs: [await pilot.run.mark_seen({ run_id: id, seq })] });
  if (work.final) await inbox.refresh();
  host.noteSeen?.();
}
