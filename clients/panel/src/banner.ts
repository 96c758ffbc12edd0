/** What is shown, how it stands, and what can be done to it now. */

import type { Plan, Run } from "pilotd-client";
import { badge, button, iconButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { ago, dotted, when } from "./format.js";
import type { Drawer, Panel } from "./panel.js";
import { hasNews } from "./run_list.js";
import { layoutSwitch } from "./transcript.js";

const RUN_ACTIONS = {
  connect: "Connect",
  interrupt: "Interrupt",
  finish: "Finish",
  disconnect: "Disconnect",
  cancel: "Cancel",
} as const;

export function banner(panel: Panel): View {
  const { run, plan } = panel;
  const shown = run ?? plan;
  const title = shown?.title ?? (panel.subject ? "" : "Start something");
  const news = [...panel.store.runs.values()].some(
    (other) => hasNews(other) && !other.archived && other.id !== run?.id,
  );
  const toggle = (name: Drawer, label: string, lit = false) =>
    iconButton(name, label, () => panel.toggleDrawer(name), {
      "aria-expanded": panel.drawers[name],
      "aria-controls": name,
      "data-lit": lit,
    });
  return h(
    "header.banner",
    {},
    h(
      "div.headline",
      {},
      toggle("runs", "Runs", news && !panel.drawers.runs),
      h("h1", { title }, title),
      shown && h("span.standing", { role: "status" }, badge(shown.status)),
      toggle("details", "Details"),
    ),
    shown &&
      h(
        "div.subline",
        {},
        h(
          "p.meta",
          {},
          run ? runFacts(run) : plan && planFacts(plan),
          " · ",
          h("time", { title: when(shown.updated_at) }, ago(shown.updated_at)),
        ),
        h("div.actions", {}, run ? runActions(panel, run) : plan && planActions(panel, plan)),
      ),
  );
}

function runFacts(run: Run): string {
  const request = run.request_id && `request ${run.request_id}`;
  return dotted(run.backend, run.engine ?? run.agent, run.model, run.id, request);
}

function planFacts(plan: Plan): string {
  return dotted(plan.profile, plan.revision > 0 && `revision ${plan.revision}`, plan.id);
}

function runActions(panel: Panel, run: Run): Child {
  const verbs = Object.keys(RUN_ACTIONS) as (keyof typeof RUN_ACTIONS)[];
  const buttons = verbs
    .filter((verb) => run.actions.includes(verb))
    .map((verb) => {
      const name = `${verb} ${run.id}`;
      const act = () => panel.act(name, () => panel.pilot.run[verb]({ run_id: run.id }));
      const look = verb === "cancel" ? "quiet danger" : "quiet";
      return button(RUN_ACTIONS[verb], act, { class: look, "aria-busy": panel.isBusy(name) });
    });
  return [buttons, layoutSwitch(panel)];
}

function planActions(panel: Panel, plan: Plan): Child {
  const cancel = () => panel.act(plan.id, () => panel.pilot.plan.cancel({ plan_id: plan.id }));
  const props = { class: "quiet danger", "aria-busy": plan.cancelling };
  return plan.actions.includes("cancel") && button("Cancel", cancel, props);
}
