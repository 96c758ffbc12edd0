/** What a plan asks of a person: approval, or what follows a failure. */

import type { Params, Pending, Plan } from "pilotd-client";
import { card } from "./card.js";
import { button, field, focus, form, submitButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { count } from "./format.js";
import type { Panel } from "./panel.js";
import { beginEditing, editingOf, readingOf } from "./plan_editor.js";
import { warningList } from "./warnings.js";

export function approvalCard(panel: Panel, plan: Plan, pending: Pending): Child {
  // An approval covers what is shown, and the editor shows something else.
  if (editingOf(panel).draft) return null;
  const reading = readingOf(panel);
  reading.revision ??= plan.revision;
  if (reading.revision !== plan.revision) return changedCard(panel, plan, pending);
  const { pilot } = panel;
  const seen = { plan_id: plan.id, revision: plan.revision };
  const act = (call: () => Promise<Plan>) => () =>
    panel.act(pending.id, async () => {
      panel.store.put({ plans: [await call()] });
      reading.revision = undefined;
    });
  const revise = (values: FormData) =>
    act(() => pilot.plan.revise({ ...seen, feedback: String(values.get("feedback")) }))();
  const revising = panel.isUnfolded(pending.id);
  const place =
    plan.isolation === "none" ? "the workspace itself" : "a private copy of the workspace";
  return card(
    "Approval",
    pending,
    h("p", {}, `Revision ${plan.revision} runs ${count(plan.steps.length, "step")} in ${place}.`),
    warningList(plan.warnings),
    h(
      "div.buttons",
      {},
      plan.can_contain &&
        button(
          "Approve, and let it work in its sandbox",
          act(() => pilot.plan.approve({ ...seen, autonomy: "contained" })),
          { class: "primary" },
        ),
      button(
        "Approve",
        act(() => pilot.plan.approve(seen)),
        { class: !plan.can_contain && "primary" },
      ),
      button("Edit", () => beginEditing(panel, plan)),
      button("Revise", () => panel.fold(pending.id), { "aria-expanded": revising }),
      button(
        "Reject",
        act(() => pilot.plan.reject({ plan_id: plan.id })),
        { class: "danger" },
      ),
    ),
    revising &&
      form(
        {},
        revise,
        field(
          "What should the planner change?",
          h("textarea", { name: "feedback", required: true, mounted: focus }),
        ),
        h("div.buttons", {}, submitButton("Ask the planner")),
      ),
  );
}

/** The steps change in place, so a person part way through them could miss it. */
function changedCard(panel: Panel, { revision }: Plan, pending: Pending): View {
  const review = () => {
    readingOf(panel).revision = revision;
    document.querySelector(".plan")?.scrollTo(0, 0);
    panel.focusNext = ".plan";
    panel.redraw();
  };
  return card(
    "Changed",
    pending,
    h("p", {}, "The plan has been changed elsewhere since it was shown to you."),
    h("div.buttons", {}, button(`Read revision ${revision}`, review)),
  );
}

export function failureCard(panel: Panel, plan: Plan, pending: Pending): Child {
  if (editingOf(panel).draft) return null;
  // A retry of a plan that has spent its budget needs a larger one.
  const limits = Object.entries(plan.budget).filter(([, most]) => most);
  const budget = (values: FormData) =>
    Object.fromEntries(limits.map(([name]) => [name, Number(values.get(name))]));
  const resolve = (values: FormData) => {
    const action = (values.get("action") ?? "retry") as
      | Params<"plan.resolve">["action"]
      | "refresh";
    panel.act(pending.id, () =>
      panel.pilot.plan.resolve({
        plan_id: plan.id,
        step_id: pending.step_id,
        interaction_id: pending.interaction_id,
        action: action === "refresh" ? "retry" : action,
        refresh: action === "refresh",
        guidance: String(values.get("guidance")) || null,
        budget: limits.length ? budget(values) : null,
      }),
    );
  };
  const choice = (label: string, value: string, look: string) =>
    h("button", { key: value, type: "submit", name: "action", value, class: look }, label);
  const step = plan.steps.find(({ id }) => id === pending.step_id);
  return card(
    "Failure",
    pending,
    h("p", {}, pending.message),
    step?.error?.kind === "iteration_cap" &&
      step.summary &&
      h("p", {}, `Handover: ${step.summary}`),
    form(
      {},
      resolve,
      field("Guidance, if any", h("input", { name: "guidance" })),
      limits.map(([name, value]) =>
        field(
          `Budget: ${name}`,
          h("input", { name, value, type: "number", step: "any", required: true }),
        ),
      ),
      h(
        "div.buttons",
        {},
        step?.can_continue && choice("Continue", "continue", "primary"),
        choice("Retry", "retry", step?.can_continue ? "" : "primary"),
        plan.copy && choice("Refresh and retry", "refresh", ""),
        choice("Ask the planner", "adapt", ""),
        button("Edit", () => beginEditing(panel, plan)),
        choice("Abort", "abort", "danger"),
      ),
    ),
  );
}
