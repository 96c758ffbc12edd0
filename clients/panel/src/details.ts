/** The right drawer: all that is known of a run or a plan, in sections that fold. */

import type { Pending, Plan, Run } from "pilotd-client";
import { facts, iconButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { fileBrowser, fileView } from "./files.js";
import { fold } from "./fold.js";
import { dotted, json, when } from "./format.js";
import { itemView } from "./items.js";
import type { Panel } from "./panel.js";
import { runLink } from "./plan.js";
import { code } from "./prose.js";

/** Each name, with what draws its body. One with nothing to show is left out. */
type Sections = Record<string, (() => Child) | false>;

export function details(panel: Panel): View {
  const { run, plan } = panel;
  const sections = run ? runSections(panel, run) : plan ? planSections(panel, plan) : {};
  const keys = () =>
    facts({
      "[ ]": "Runs, details",
      n: "New run or plan",
      p: "The prompt",
      r: "The reply box",
      t: "The transcript",
      Esc: "Leave a field",
    });
  return h(
    "aside.drawer",
    { id: "details", tabindex: -1, "aria-label": "Details" },
    h(
      "div.drawer-head",
      {},
      h("h2", {}, "Details"),
      iconButton("close", "Close", () => panel.toggleDrawer("details")),
    ),
    h(
      "div.drawer-body",
      {},
      Object.entries({ ...sections, Keys: keys }).map(
        ([name, body], index) => body && fold(panel, `details ${name}`, name, body, index === 0),
      ),
    ),
  );
}

function runSections(panel: Panel, run: Run): Sections {
  const { id: run_id, validation, usage, error, result_path } = run;
  const revisions = panel.store.items(run_id).filter((item) => item.kind === "revision");
  const log = () => {
    const { value, error } = panel.read("log", run.updated_at, () =>
      panel.pilot.run.log({ run_id }),
    );
    return value?.text
      ? code(value.text)
      : h("p.hint", {}, error ?? (value ? "Empty." : "Loading…"));
  };
  return {
    Run: () =>
      facts({
        Id: run_id,
        Kind: run.kind,
        Profile: run.profile,
        Backend: run.backend,
        Agent: run.agent,
        Engine: run.engine,
        Mode: run.mode,
        Model: run.model,
        Effort: run.effort,
        Skill: run.skill,
        Session: run.session_id,
        Request: run.request_id,
        Sandbox: run.sandboxed ? "on" : dotted("off", run.sandbox_reason),
        Iterations: run.max_iterations !== null && `${run.iterations} of ${run.max_iterations}`,
        "Tokens in": usage.input_tokens,
        "Tokens out": usage.output_tokens,
        Tokens: atLeast(usage, usage.total_tokens),
        Context:
          usage.context_used !== null && `${usage.context_used} of ${usage.context_limit ?? "?"}`,
        Cost: usage.cost !== null && `${usage.cost} ${usage.currency ?? ""}`,
        Started: when(run.created_at),
        Finished: run.finished_at && when(run.finished_at),
      }),
    Paths: () =>
      facts({
        Workspace: run.workspace,
        "Copy of": run.origin !== run.workspace && run.origin,
        Result: result_path,
      }),
    Files: () => fileBrowser(panel, run, "."),
    Artifacts:
      run.artifacts.length > 0 &&
      (() =>
        run.artifacts.map(({ path }) =>
          fold(panel, `artifact ${path}`, path, () => fileView(panel, run, path)),
        )),
    Validation:
      validation !== null &&
      (() =>
        facts({
          Status: validation.status,
          Repairs: validation.repairs,
          Errors: list(validation.errors),
        })),
    Error:
      error !== null &&
      (() => facts({ Kind: error.kind, Message: error.message, Hint: error.hint })),
    Dependencies: run.dependencies.length > 0 && (() => list(run.dependencies)),
    Revisions: revisions.length > 0 && (() => revisions.map((item) => itemView(panel, item))),
    Result:
      run.result != null
        ? () => code(json(run.result))
        : result_path !== null && (() => fileView(panel, run, result_path)),
    "Pending interaction": pendingSection(run.pending),
    "Earlier turns":
      run.recent_turns.length > 0 &&
      (() => run.recent_turns.map(({ prompt, answer }) => facts({ You: prompt, Agent: answer }))),
    "Run log": log,
  };
}

function planSections(panel: Panel, plan: Plan): Sections {
  const { spent, budget, approvals, decisions } = plan;
  const outOf = (used: number | null, most?: number | null) =>
    used !== null && (most ? `${used} of ${most}` : `${used}`);
  return {
    Plan: () =>
      facts({
        Id: plan.id,
        Profile: plan.profile,
        Workspace: plan.workspace,
        Copy: plan.copy?.folder,
        Changes: plan.changes,
        "At once": plan.max_parallel,
        "On failure": plan.on_failure,
        Planner: runLink(panel, plan.planner_run_id),
        Seconds: outOf(Math.round(spent.seconds), budget.seconds),
        Tokens: atLeast(spent, outOf(spent.tokens, budget.tokens)),
        Cost: outOf(spent.cost, budget.cost),
        Started: when(plan.created_at),
      }),
    Approvals:
      approvals.length > 0 &&
      (() =>
        list(
          approvals.map(({ revision, by, time }) => dotted(`Revision ${revision}`, by, when(time))),
        )),
    Decisions:
      decisions.length > 0 &&
      (() =>
        list(
          decisions.map(({ step_id, action, by, reason }) =>
            dotted(step_id, `${action} by ${by}`, reason),
          ),
        )),
    "Pending interaction": pendingSection(plan.pending),
  };
}

function pendingSection(pending: Pending[]): Sections[string] {
  return pending.length > 0 && (() => code(json(pending)));
}

function list(lines: string[]): Child {
  return (
    lines.length > 0 &&
    h(
      "ul.lines",
      {},
      lines.map((line) => h("li", {}, line)),
    )
  );
}

function atLeast(counted: { lower_bound: boolean }, figure: Child): Child {
  return counted.lower_bound && figure ? ["at least ", figure] : figure;
}
