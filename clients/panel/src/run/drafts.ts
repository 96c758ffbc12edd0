/** What is unsent for each run. The browser keeps the text at once, and the daemon a moment later. */

import type { Run } from "pilotd-client";
import { keep, kept } from "../kept.js";
import { panel } from "../panel.js";

interface Draft {
  text: string;
  /** When the daemon took it. */
  savedAt?: number;
}

/** An image, or the path of a file that the daemon has already. */
export type Attachment = File | string;

const PAUSE_MS = 400;
const LONGEST = 100_000;
const unsaved = new Set<string>();
const attachments = new Map<string, Attachment[]>();
let timer: ReturnType<typeof setTimeout> | undefined;

export function draftOf(run: Run): string {
  const own = kept<Draft>(`reply ${run.id}`);
  // The daemon's may have been changed in another browser before this page was loaded.
  const isOld = !own || (own.savedAt ?? Number.POSITIVE_INFINITY) < performance.timeOrigin;
  return isOld ? (run.draft ?? "") : own.text;
}

export function setDraft(runId: string, text: string): void {
  keep(`reply ${runId}`, { text });
  unsaved.add(runId);
  clearTimeout(timer);
  timer = setTimeout(saveDrafts, text ? PAUSE_MS : 0);
}

export function saveDrafts(): void {
  for (const run_id of unsaved) {
    const current = () => kept<Draft>(`reply ${run_id}`)?.text ?? "";
    const text = current();
    const noteSaved = () => {
      const isWhole = current() === text && text.length <= LONGEST;
      if (isWhole) keep(`reply ${run_id}`, { text, savedAt: Date.now() });
    };
    panel.pilot.run
      .save_draft({ run_id, text: text.slice(0, LONGEST) })
      .then(noteSaved, () => unsaved.add(run_id));
  }
  unsaved.clear();
}

export function attachmentsOf(run: Run): Attachment[] {
  return attachments.get(run.id) ?? [];
}

export function setAttachments(run: Run, all: Attachment[]): void {
  attachments.set(run.id, all);
  panel.redraw();
}
