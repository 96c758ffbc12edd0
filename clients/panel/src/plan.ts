/** A plan: its steps with their dependencies and live status, and its changes. */

import type { Plan, Step } from "pilotd-client";
import { changes } from "./changes.js";
import { badge, button, facts, toneOf } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { count, dotted, json, revealed, when } from "./format.js";
import type { Panel } from "./panel.js";
import { editingOf, planEditor } from "./plan_editor.js";
import { verbatim } from "./prose.js";
import { warningList } from "./warnings.js";

export function planView(panel: Panel, plan: Plan): View {
  const edit = editingOf(panel).draft;
  const content = edit
    ? planEditor(panel, plan, edit)
    : [
        plan.goal !== plan.title && plan.goal && verbatim(plan.goal),
        plan.status === "drafting" &&
          h("p.hint", {}, "The planner is drafting. ", runLink(panel, plan.planner_run_id)),
        plan.status === "drafting" && waitingFor(panel, plan.planner_run_id),
        plan.steps.length > 0 && progress(plan),
        plan.status !== "proposed" && warningList(plan.warnings),
        plan.leave_out.length > 0 && facts({ "Leave out": command(plan.leave_out.join(", ")) }),
        plan.contained &&
          facts({ Contained: plan.autonomy ? "Its agents work unasked, in their sandbox" : "Yes" }),
        plan.notes && facts({ Notes: verbatim(plan.notes) }),
        facts({
          Follows: plan.parent_id,
          Arguments: Object.keys(plan.arguments).length > 0 && command(json(plan.arguments)),
          Review: plan.review,
          Deliver:
            plan.deliver &&
            command(plan.deliver.branch + (plan.deliver.to ? ` to ${plan.deliver.to}` : "")),
          Delivery:
            plan.delivery &&
            dotted(plan.delivery.state, plan.delivery.address, plan.delivery.error?.message),
        }),
        planCommand(panel, "Setup", plan.setup, plan.setup_status, plan.setup_run_id),
        h(
          "ol.steps",
          { "aria-label": "Steps" },
          plan.steps.map((step, index) => stepView(panel, plan, step, index)),
        ),
        planCommand(panel, "Verify", plan.verify, plan.verify_status, plan.verify_run_id),
        plan.copy && plan.actions.includes("diff") && changes(panel, plan),
      ];
  return h("div.plan", { tabindex: -1 }, h("div.column", {}, content));
}

function planCommand(
  panel: Panel,
  name: string,
  line: string | null,
  status: string | null,
  runId: string | null,
): Child {
  if (!line) return null;
  const fact = facts({ [name]: command(line) });
  return h("div.setup", {}, fact, status && badge(status), runLink(panel, runId));
}

/** Shown above a run that belongs to a plan. */
export function planStrip(panel: Panel, id: string, plan: Plan | undefined): View {
  const open = () => panel.show({ kind: "plan", id });
  const label = `Plan: ${plan?.title ?? id}`;
  return h("div.plan-strip", {}, button(label, open, { class: "link" }), plan && progress(plan));
}

function progress({ steps }: Plan): View {
  const done = steps.filter((step) => step.status === "completed").length;
  const label = `${done} of ${count(steps.length, "step")}`;
  const range = { "aria-valuenow": done, "aria-valuemax": steps.length };
  return h(
    "div.progress",
    {},
    h(
      "div.bar",
      { role: "progressbar", "aria-label": "Steps completed", ...range },
      steps.map((step) => h("span.piece", { class: toneOf(step.status) })),
    ),
    label,
  );
}

function stepView(panel: Panel, plan: Plan, step: Step, index: number): View {
  const dependencies = step.depends_on.map((id) => {
    const at = plan.steps.findIndex((other) => other.id === id);
    const other = plan.steps[at];
    return h("span.chip", { class: toneOf(other?.status) }, `${at + 1}. ${other?.title ?? id}`);
  });
  const given = (values: object) => Object.keys(values).length > 0 && command(json(values));
  const effort = dotted(
    step.attempts > 1 && `attempt ${step.attempts}`,
    step.iterations > 0 && `${step.iterations} of ${plan.max_iterations} iterations`,
  );
  return h(
    "li.step",
    { key: step.id, "aria-current": step.status === "running" && "step" },
    h("span.number", { class: toneOf(step.status) }, index + 1),
    h(
      "div.step-body",
      {},
      h("div.step-head", {}, h("h3", {}, revealed(step.title)), badge(step.status)),
      step.instruction && step.instruction !== step.title && verbatim(step.instruction),
      facts({
        After: dependencies.length > 0 && dependencies,
        Runs: step.command && command(step.command),
        Skill: step.skill,
        Input: given(step.input),
        Parameters: given(step.parameters),
        Check: step.check && command(step.check),
        Review: step.review,
        Tools: step.tool_hint && revealed(step.tool_hint),
        Profile: step.profile,
        "Taken over by": step.fallback,
        "Waits until": step.retry_at && when(step.retry_at),
        Result: step.summary && h("span.summary", {}, step.summary),
      }),
      waitingFor(panel, step.run_id),
      step.error && h("p.toned.bad", {}, step.error.message),
      step.error?.hint && h("p.hint", {}, step.error.hint),
      step.run_id && h("p.step-foot", {}, runLink(panel, step.run_id), effort),
    ),
  );
}

function waitingFor(panel: Panel, runId: string | null): Child {
  const reason = panel.store.runs.get(runId ?? "")?.waiting_for;
  return reason && h("p.hint", {}, `Waiting for: ${reason}`);
}

function command(text: string): View {
  return h("code.command", {}, revealed(text));
}

export function runLink(panel: Panel, id: string | null): Child {
  return id && button("Transcript", () => panel.show({ kind: "run", id }), { class: "link" });
}
