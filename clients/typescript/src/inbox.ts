/** What needs a person, across all projects. */

import type { Client } from "./client.js";
import { RpcError } from "./errors.js";
import type { Pending, Plan, Run } from "./generated.js";
import type { Store } from "./store.js";

// What holds up an agent comes first, and what has ended comes last.
const URGENCY = ["permission", "auth", "question", "failure", "approval", "reconnect", "failed"];
const PAUSE_MS = 100;

/** A chat that only awaits its next message asks nothing. */
export function asksSomething(run: Run, { kind, options, fields, files }: Pending): boolean {
  const isMidTurn = options.length + fields.length + files.length > 0;
  return kind === "question" && Boolean(run.question || run.plan_id || isMidTurn);
}

/** It goes with a store that `followOverview` keeps, whose listeners hear of its changes too. */
export class Inbox {
  /** Changes and failures, which have no events of their own. */
  private ended: Pending[] = [];
  private version = -1;
  private reads = 0;
  private timer?: ReturnType<typeof setTimeout>;
  private readonly stopListening: () => void;

  constructor(
    private readonly pilot: Client,
    private readonly store: Store,
    private readonly onError: (error: Error) => void,
  ) {
    this.stopListening = store.onChange(() => {
      this.timer ??= setTimeout(() => {
        this.timer = undefined;
        if (this.endedVersion() !== this.version) this.refresh().catch(this.onError);
      }, PAUSE_MS);
    });
  }

  /** The most urgent first. A plan's failures are one entry, and idle chats are left out. */
  entries(): Pending[] {
    const { runs, plans } = this.store;
    // A plan repeats what its runs wait for, and a large one does so late.
    const all = [
      ...[...runs.values()].flatMap((run) => run.pending.filter((one) => waits(run, one))),
      ...[...plans.values()].flatMap((plan) =>
        plan.pending.filter((one) => !runs.has(one.run_id ?? "") || one.kind === "failure"),
      ),
      ...this.ended.filter(
        (one) => one.kind === "failed" || this.subjectOf(one)?.changes === "pending",
      ),
    ].sort((a, b) => rank(a) - rank(b) || Date.parse(a.created_at) - Date.parse(b.created_at));
    const entries = new Map<string, Pending>();
    for (const one of all) {
      const isOnePerWork = ["failure", "failed", "changes"].includes(one.kind);
      const key = isOnePerWork ? (one.plan_id ?? one.run_id ?? one.id) : one.id;
      if (!entries.has(key)) entries.set(key, one);
    }
    return [...entries.values()];
  }

  /** The plan that an entry belongs to, or else its run. */
  subjectOf({ plan_id, run_id }: Pending): Plan | Run | undefined {
    return this.store.plans.get(plan_id ?? "") ?? this.store.runs.get(run_id ?? "");
  }

  /** Call it at the start, and after marking a failure as seen. */
  async refresh(): Promise<void> {
    const { pilot, store } = this;
    const read = ++this.reads;
    this.version = this.endedVersion();
    const { items } = await pilot.list("inbox.list", { include: ["changes", "failures"] });
    const ended = items.filter(({ kind }) => kind === "changes" || kind === "failed");
    for (const { plan_id, run_id } of ended.filter((one) => !this.subjectOf(one))) {
      try {
        if (plan_id) store.put({ plans: [await pilot.plan.get({ plan_id })] });
        else if (run_id) store.put({ runs: [await pilot.run.get({ run_id })] });
      } catch (error) {
        if (!(error instanceof RpcError && error.kind === "not_found")) throw error;
      }
    }
    if (read !== this.reads) return;
    this.ended = ended;
    store.put({});
  }

  close(): void {
    this.stopListening();
    clearTimeout(this.timer);
  }

  private endedVersion(): number {
    let sum = 0;
    for (const plan of this.store.plans.values()) if (plan.final) sum += plan.seq;
    for (const run of this.store.runs.values()) if (run.final && !run.plan_id) sum += run.seq;
    return sum;
  }
}

function waits(run: Run, pending: Pending): boolean {
  const hasNewError = Boolean(run.error && run.attention);
  if (pending.kind === "question") return asksSomething(run, pending) || hasNewError;
  if (pending.kind !== "reconnect") return true;
  return run.turn_unfinished || run.queued_replies.length > 0 || hasNewError;
}

function rank({ kind }: Pending): number {
  return kind === "changes" ? URGENCY.length : URGENCY.indexOf(kind);
}
