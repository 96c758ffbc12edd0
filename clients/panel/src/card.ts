import type { Pending } from "pilotd-client";
import { type Child, h, type View } from "./dom.js";
import { dotted, when } from "./format.js";

/** The box around one thing that waits for a person. */
export function card(title: string, pending: Pending, ...content: Child[]): View {
  const soon = pending.deadline && Date.parse(pending.deadline) - Date.now() < 86_400_000;
  const note = dotted(
    pending.step_id && `step ${pending.step_id}`,
    soon && `until ${when(pending.deadline ?? "")}`,
  );
  return h(
    "section.card",
    { key: pending.id, "aria-label": title, tabindex: -1 },
    h("h2", {}, title, h("span.aside", {}, note)),
    content,
  );
}
