/** What a run or a plan needs from a person now, or why it failed. */

import type { Failure, Pending, Plan, Run } from "pilotd-client";
import { card } from "./card.js";
import { button } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { words } from "./format.js";
import type { Panel } from "./panel.js";
import { permissionCard } from "./permission.js";
import { approvalCard, failureCard } from "./plan_decisions.js";
import { linked } from "./prose.js";
import { questionCard } from "./question.js";
import { signInCard } from "./sign_in.js";

const HOLD_MS = 500;

export function prompts(panel: Panel, { pending, error, status }: Run | Plan): View {
  return h(
    "div.prompts",
    { "aria-live": "polite", class: justChanged(panel, pending) && "held" },
    error && status !== "cancelled" && errorCard(error),
    pending.map((one) => prompt(panel, one)),
  );
}

/** A click that was on its way to one card must not land on another that takes its place. */
function justChanged(panel: Panel, pending: Pending[]): boolean {
  const ids = pending.map(({ id }) => id).join();
  const last = panel.memo("prompts", () => ({ ids, holds: 0 }));
  if (last.ids !== ids) {
    Object.assign(last, { ids, holds: last.holds + 1 });
    setTimeout(() => {
      last.holds--;
      panel.redraw();
    }, HOLD_MS);
  }
  return last.holds > 0;
}

function prompt(panel: Panel, pending: Pending): Child {
  const { plan } = panel;
  switch (pending.kind) {
    case "permission":
      return permissionCard(panel, pending);
    case "question":
      return questionCard(panel, pending);
    case "auth":
      return signInCard(panel, pending);
    case "reconnect":
      return reconnectCard(panel, pending);
    case "approval":
      return plan && approvalCard(panel, plan, pending);
    case "failure":
      return plan && failureCard(panel, plan, pending);
    default:
      return card("Waiting for you", pending, h("p", {}, pending.message));
  }
}

function reconnectCard(panel: Panel, pending: Pending): View {
  const run_id = pending.run_id ?? "";
  const connect = () => panel.act(pending.id, () => panel.pilot.run.connect({ run_id }));
  return card(
    "Disconnected",
    pending,
    h("p", {}, pending.message),
    panel.store.runs.get(run_id)?.actions.includes("connect") &&
      h("div.buttons", {}, button("Reconnect", connect, { class: "primary" })),
  );
}

function errorCard({ kind, message, hint }: Failure): View {
  return h(
    "section.card.bad",
    { key: "error", "aria-label": "Error", tabindex: -1 },
    h("h2", {}, "Error", h("span.aside", {}, words(kind))),
    h("p", {}, linked(message)),
    hint && h("p.hint", {}, linked(hint)),
  );
}
