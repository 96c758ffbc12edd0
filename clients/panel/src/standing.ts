/** How a status reads, and its colour. */

import { asksSomething, type Plan, type Run } from "pilotd-client";
import { words } from "./format.js";
import { isPlan } from "./panel.js";

const TONES: Record<string, string[]> = {
  busy: ["running", "drafting", "in_progress"],
  good: ["completed", "allowed", "valid", "applied", "delivered", "accepted"],
  bad: ["failed", "denied", "invalid", "expired", "unsent", "refused", "rejected"],
  wait: [
    ...["waiting_user", "waiting_permission", "waiting_auth", "proposed", "disconnected"],
    ...["warning", "paused", "unverified"],
  ],
};
const STATUS_WORDS: Record<string, string> = {
  waiting_user: "waiting for you",
  waiting_permission: "needs permission",
  waiting_auth: "needs sign-in",
};
const WAITS: Record<string, string> = {
  permission: "waiting_permission",
  auth: "waiting_auth",
  question: "waiting_user",
};

export function toneOf(status: string | null | undefined): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(status ?? "")) ?? "idle";
}

export function statusWords(status: string): string {
  return STATUS_WORDS[status] ?? words(status);
}

/** A plan whose run is held up is not just running, and a chat between turns asks nothing. */
export function standingOf(work: Run | Plan): string {
  if (isPlan(work)) {
    const wait = work.pending.map(({ kind }) => WAITS[kind]).find(Boolean);
    return wait ?? (work.delivery?.state === "failed" ? "failed" : work.status);
  }
  const asks = work.error || work.pending.some((pending) => asksSomething(work, pending));
  return work.status === "waiting_user" && !asks ? "idle" : work.status;
}
