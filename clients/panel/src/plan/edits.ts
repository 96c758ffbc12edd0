/** Unsaved edits to a plan, with undo. */

import type { Plan, StepInput } from "pilotd-client";
import { keep, kept } from "../kept.js";
import { panel } from "../panel.js";

export interface Edits {
  /** The one that was edited, so that a later one is not overwritten unseen. */
  revision: number;
  setup: string;
  verify: string;
  notes: string;
  steps: StepInput[];
}

interface History {
  undone: Edits[];
  earlier: Edits[];
  /** The field that was last typed in. A run of typing in one field is undone at once. */
  field?: string;
}

const UNDO_DEPTH = 200;
const histories = new Map<string, History>();

export function editsOf({ id }: Plan): Edits | undefined {
  return kept<Edits>(`edits ${id}`);
}

export function beginEditing(plan: Plan): void {
  keep(`edits ${plan.id}`, asItIs(plan));
  panel.focus(".step-editor input");
}

export function endEditing({ id }: Plan): void {
  histories.delete(id);
  keep(`edits ${id}`, undefined);
}

export function hasChanged(plan: Plan): boolean {
  return JSON.stringify(editsOf(plan)) !== JSON.stringify(asItIs(plan));
}

/** `change` is given a copy. */
export function edit(plan: Plan, change: (edits: Edits) => void, field?: string): void {
  const [before, history] = [editsOf(plan), historyOf(plan)];
  if (!before) return;
  if (!field || field !== history.field)
    history.earlier = [...history.earlier.slice(-UNDO_DEPTH), before];
  Object.assign(history, { field, undone: [] });
  const after = structuredClone(before);
  change(after);
  keep(`edits ${plan.id}`, after);
}

export function historyOf({ id }: Plan): History {
  const history = histories.get(id) ?? { undone: [], earlier: [] };
  histories.set(id, history);
  return history;
}

export function travel(plan: Plan, way: "undo" | "redo"): void {
  const [now, history] = [editsOf(plan), historyOf(plan)];
  const [from, to] =
    way === "undo" ? [history.earlier, history.undone] : [history.undone, history.earlier];
  const next = now && from.pop();
  if (!next) return;
  to.push(now);
  history.field = undefined;
  keep(`edits ${plan.id}`, next);
}

/** What came after it now comes after what it depended on, so that the order holds. */
export function removeStep({ steps }: Edits, id: string): void {
  const [removed] = steps.splice(
    steps.findIndex((step) => step.id === id),
    1,
  );
  for (const step of steps) {
    const inherited = step.depends_on?.flatMap((one) =>
      one === id ? (removed?.depends_on ?? []) : one,
    );
    step.depends_on = [...new Set(inherited)].filter((one) => one !== step.id);
  }
}

function asItIs({ revision, setup, verify, notes, steps }: Plan): Edits {
  return { revision, setup: setup ?? "", verify: verify ?? "", notes: notes ?? "", steps };
}
