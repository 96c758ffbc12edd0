/** The frame: the drawers, and between them a run, a plan or the form that starts one. */

import type { Run } from "pilotd-client";
import { banner } from "./banner.js";
import { button, iconButton } from "./controls.js";
import { details } from "./details.js";
import { type Child, h, type View } from "./dom.js";
import { fold } from "./fold.js";
import { NARROW, type Panel } from "./panel.js";
import { planStrip, planView } from "./plan.js";
import { prompts } from "./prompts.js";
import { replyBox } from "./reply.js";
import { runList } from "./run_list.js";
import { startForm } from "./start.js";
import { transcript } from "./transcript.js";

export function page(panel: Panel): View {
  const { run, plan, drawers, subject } = panel;
  const covered = NARROW.matches && (drawers.runs || drawers.details);
  const uncover = () => panel.toggleDrawer(drawers.runs ? "runs" : "details");
  const content = (): Child => {
    if (!subject) return startForm(panel);
    if (run && panel.ready) return runView(panel, run);
    if (plan) return [planView(panel, plan), prompts(panel, plan)];
    return h("p.empty", {}, "Loading…");
  };
  return h(
    "div.frame",
    {},
    drawers.runs && runList(panel),
    h(
      "main",
      { tabindex: -1, inert: covered },
      banner(panel),
      notices(panel),
      h("div.content", { key: subject?.id }, content()),
    ),
    drawers.details && details(panel),
    covered && h("div.shade", { onclick: uncover }),
  );
}

function runView(panel: Panel, run: Run): Child {
  const plan = panel.store.plans.get(run.plan_id ?? "");
  return [
    run.plan_id && planStrip(panel, run.plan_id, plan),
    run.todos.length > 0 && todos(panel, run),
    transcript(panel, run),
    prompts(panel, run),
    replyBox(panel, run),
  ];
}

function todos(panel: Panel, { todos }: Run): View {
  const done = todos.filter((todo) => todo.status === "completed").length;
  const active = todos.find((todo) => todo.status === "in_progress");
  const head = [`Agent's to-do list ${done}/${todos.length}`, h("span.aside", {}, active?.text)];
  const list = () =>
    h(
      "ul",
      {},
      todos.map(({ text, status }) => h("li.todo", { class: status }, text)),
    );
  return h("section.todos", {}, fold(panel, "todos", head, list));
}

function notices(panel: Panel): Child {
  const dismiss = () => {
    panel.problem = undefined;
    panel.redraw();
  };
  return [
    panel.connection === "reconnecting" &&
      h("div.notice.wait", { key: "link", role: "status" }, "Reconnecting to the daemon…"),
    panel.connection === "lost" &&
      h(
        "div.notice.bad",
        { key: "link", role: "alert" },
        h("span", {}, "The daemon does not answer. If it has moved, run pilotctl panel again."),
        button("Reload", () => location.reload()),
      ),
    panel.problem &&
      h(
        "div.notice.bad",
        { role: "alert" },
        h("span", {}, panel.problem),
        iconButton("close", "Dismiss", dismiss),
      ),
  ];
}
