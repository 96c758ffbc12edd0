/** Unsent text for each run. The daemon keeps it, a moment after it is typed. */

import type { Run } from "pilotd-client";
import { panel } from "../panel.js";

const PAUSE_MS = 400;
const LONGEST = 100_000;
// What is typed here outranks what a slower reply says.
const texts = new Map<string, string>();
const unsaved = new Set<string>();
let timer: ReturnType<typeof setTimeout> | undefined;

export function draftOf(run: Run): string {
  return texts.get(run.id) ?? run.draft ?? "";
}

export function setDraft(runId: string, text: string): void {
  texts.set(runId, text);
  unsaved.add(runId);
  clearTimeout(timer);
  timer = setTimeout(saveDrafts, text ? PAUSE_MS : 0);
  panel.redraw();
}

export function saveDrafts(): void {
  for (const run_id of unsaved) {
    const text = (texts.get(run_id) ?? "").slice(0, LONGEST);
    panel.pilot.run.save_draft({ run_id, text }).catch(() => unsaved.add(run_id));
  }
  unsaved.clear();
}
