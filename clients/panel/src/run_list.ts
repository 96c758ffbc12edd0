/** The left drawer: plans, and running and finished runs by backend. */

import type { Plan, Run } from "pilotd-client";
import type { Subject } from "./address.js";
import { button, iconButton, statusWords, toneOf } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { dotted } from "./format.js";
import { onListKey, startNew } from "./keyboard.js";
import type { Panel } from "./panel.js";

const MORE = 50;
const shown = { archived: false, runs: MORE, plans: 5 };

export function runList(panel: Panel): View {
  const runs = newestFirst(panel.store.runs).filter((run) => run.archived === shown.archived);
  const finished = runs.filter((run) => run.final);
  const plans = shown.archived ? [] : newestFirst(panel.store.plans);
  const readRuns = (changes: Partial<typeof shown>) => {
    const { archived, runs: enough } = Object.assign(shown, changes);
    panel.act(`runs ${archived} ${enough}`, async () => {
      const page = await panel.pilot.list("run.list", { final: true, archived }, enough + 1);
      panel.store.put({ runs: page.items });
    });
  };
  const toggleArchive = () => readRuns({ archived: !shown.archived, runs: MORE });
  return h(
    "nav.drawer",
    { id: "runs", tabindex: -1, "aria-label": "Runs and plans", onkeydown: onListKey },
    h(
      "div.drawer-head",
      {},
      h("h2", {}, shown.archived ? "Archive" : "pilotd"),
      iconButton("archive", "Show the archive", toggleArchive, { "aria-pressed": shown.archived }),
      iconButton("add", "New run or plan", () => startNew(panel)),
    ),
    h(
      "div.drawer-body",
      {},
      plans.length > 0 && planGroup(panel, plans),
      runGroup(
        panel,
        "Running",
        runs.filter((run) => !run.final),
      ),
      runGroup(panel, "Finished", finished.slice(0, shown.runs)),
      finished.length > shown.runs &&
        button("Older runs", () => readRuns({ runs: shown.runs + MORE }), { class: "quiet" }),
      runs.length + plans.length === 0 && h("p.empty", {}, "Nothing here yet."),
    ),
  );
}

/** A step that went well is its plan's news, and not its own. */
export function hasNews(run: Run): boolean {
  const routine = run.plan_id !== null && run.pending.length === 0 && run.status !== "failed";
  return Boolean(run.attention) && !routine;
}

function newestFirst<T extends { created_at: string }>(held: Map<string, T>): T[] {
  return [...held.values()].sort((a, b) => (a.created_at < b.created_at ? 1 : -1));
}

function planGroup(panel: Panel, plans: Plan[]): View {
  const isOpen = (plan: Plan) => !plan.final || plan.changes === "pending";
  const settled = plans.filter((plan) => !isOpen(plan));
  const older = () => {
    shown.plans += MORE;
    panel.act("plans", async () => {
      const enough = plans.length - settled.length + shown.plans + 1;
      panel.store.put({ plans: (await panel.pilot.list("plan.list", {}, enough)).items });
    });
  };
  const entries = [...plans.filter(isOpen), ...settled.slice(0, shown.plans)].map((plan) => {
    const done = plan.steps.filter((step) => step.status === "completed").length;
    const unapplied = plan.final && plan.changes === "pending";
    const summary = unapplied ? "changes to review" : `${done}/${plan.steps.length} steps`;
    return entry(panel, "plan", plan, summary, plan.pending.length > 0 || unapplied);
  });
  return h(
    "section",
    { key: "Plans", "aria-label": "Plans" },
    h("h3", {}, "Plans"),
    h("ul", {}, entries),
    settled.length > shown.plans && button("Older plans", older, { class: "quiet" }),
  );
}

function runGroup(panel: Panel, name: string, runs: Run[]): Child {
  const backends = [...new Set(runs.map((run) => run.backend))].sort();
  const groups = backends.map((backend) => [
    h("h4", { key: backend }, backend),
    h(
      "ul",
      { key: backend, "aria-label": backend },
      runs.filter((run) => run.backend === backend).map((run) => runEntry(panel, run)),
    ),
  ]);
  return (
    runs.length > 0 && h("section", { key: name, "aria-label": name }, h("h3", {}, name), groups)
  );
}

function runEntry(panel: Panel, run: Run): View {
  const archive = () =>
    panel.act(`archive ${run.id}`, async () => {
      const marked = await panel.pilot.run.archive({ run_id: run.id, archived: !run.archived });
      panel.store.put({ runs: [marked] });
    });
  const label = `${run.archived ? "Restore" : "Archive"} ${run.title}`;
  const summary = dotted(run.kind !== "chat" && run.kind, run.summary);
  return entry(panel, "run", run, summary, hasNews(run), iconButton("archive", label, archive));
}

function entry(
  panel: Panel,
  kind: Subject["kind"],
  { id, title, status }: Run | Plan,
  summary: string,
  attention: boolean,
  action?: View,
): View {
  const light = { role: "img", "aria-label": "Needs attention", class: toneOf(status) };
  return h(
    "li.entry",
    { key: id },
    h(
      "button.entry-open",
      {
        type: "button",
        "aria-current": id === panel.subject?.id,
        onclick: () => panel.show({ kind, id }),
      },
      attention && h("span.light", light),
      h("span.entry-title", {}, title),
      h(
        "span.entry-summary",
        {},
        h("span.toned", { class: toneOf(status) }, statusWords(status)),
        summary && ` · ${summary}`,
      ),
    ),
    action,
  );
}
