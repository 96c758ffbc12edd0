/** The daemon's objects, kept current by the rule of `seq`. It does no I/O. */

import type { Event, Item, Permission, Plan, Run, Step } from "./generated.js";

interface Transcript {
  items: Item[];
  places: Map<string, number>;
}

// Each may hold whole files, and rules settle them by the thousand.
const SETTLED_KEPT = 200;

/** A changed object is replaced by a new one, so identity tells what changed. */
export class Store {
  readonly runs = new Map<string, Run>();
  readonly plans = new Map<string, Plan>();
  /** All that are pending, and the latest that were settled. */
  readonly permissions = new Map<string, Permission>();
  private readonly transcripts = new Map<string, Transcript>();
  private readonly settled = new Set<string>();
  private readonly listeners = new Set<() => void>();

  /** Oldest first. The array is updated in place. */
  items(runId: string): readonly Item[] {
    return this.transcripts.get(runId)?.items ?? [];
  }

  /** Calls `listener` after each batch of changes. Returns a function that stops it. */
  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Takes objects from replies. One that is older than what is held changes nothing. */
  put(read: { runs?: Run[]; plans?: Plan[]; permissions?: Permission[]; items?: Item[] }): void {
    for (const run of read.runs ?? []) this.putRun(run);
    for (const plan of read.plans ?? []) upsert(this.plans, plan);
    for (const permission of read.permissions ?? []) this.putPermission(permission);
    for (const item of read.items ?? []) this.putItem(item);
    this.announce();
  }

  /** Events of unknown types are passed over. */
  apply(events: readonly Event[]): void {
    for (const event of events) this.applyOne(event);
    this.announce();
  }

  /** Frees a transcript that is no longer shown. */
  forgetItems(runId: string): void {
    this.transcripts.delete(runId);
  }

  private applyOne({ type, seq, run_id, plan_id, data }: Event): void {
    if (type === "run.updated" && data.run) this.putRun(data.run);
    else if (type === "plan.updated" && data.plan) upsert(this.plans, data.plan);
    else if (type === "step.updated" && data.step) this.putStep(data.step);
    else if (type === "permission.updated" && data.permission) {
      this.putPermission(data.permission);
    } else if ((type === "item.added" || type === "item.updated") && data.item) {
      this.putItem(data.item);
    } else if (type === "item.delta") {
      const transcript = this.transcripts.get(run_id ?? "");
      const item = transcript?.items[transcript.places.get(data.item_id ?? "") ?? -1];
      if (item && seq > item.seq) this.putItem({ ...item, seq, text: item.text + data.text });
    } else if (type === "plan.spent" && data.spent) {
      const plan = this.plans.get(plan_id ?? "");
      if (plan) upsert(this.plans, { ...plan, seq, spent: data.spent });
    }
  }

  /** The viewer's own fields are null in events, and change without a new `seq`. */
  private putRun(run: Run): void {
    const held = this.runs.get(run.id);
    const newest = held && held.seq > run.seq ? held : run;
    // A slow reply must not take a later mark back.
    const seen_seq = Math.max(run.seen_seq ?? 0, held?.seen_seq ?? 0);
    this.runs.set(run.id, {
      ...newest,
      archived: run.archived ?? held?.archived ?? false,
      draft: run.draft ?? held?.draft ?? "",
      seen_seq,
      attention: newest.status_seq > seen_seq,
    });
  }

  private putPermission(permission: Permission): void {
    upsert(this.permissions, permission);
    if (permission.status !== "pending") this.settled.add(permission.id);
    for (const oldest of this.settled) {
      if (this.settled.size <= SETTLED_KEPT) break;
      this.settled.delete(oldest);
      this.permissions.delete(oldest);
    }
  }

  private putStep(step: Step): void {
    const plan = this.plans.get(step.plan_id);
    if (!plan) return;
    const steps = plan.steps.map((held) => (held.id === step.id ? step : held));
    upsert(this.plans, { ...plan, seq: step.seq, steps });
  }

  private putItem(item: Item): void {
    const transcript = this.transcripts.get(item.run_id) ?? { items: [], places: new Map() };
    this.transcripts.set(item.run_id, transcript);
    const place = transcript.places.get(item.id) ?? transcript.items.length;
    if (item.seq <= (transcript.items[place]?.seq ?? -1)) return;
    transcript.places.set(item.id, place);
    transcript.items[place] = item;
  }

  private announce(): void {
    for (const listener of [...this.listeners]) listener();
  }
}

function upsert<T extends { id: string; seq: number }>(held: Map<string, T>, value: T): void {
  if (value.seq > (held.get(value.id)?.seq ?? -1)) held.set(value.id, value);
}
