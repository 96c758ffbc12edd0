/** The right drawer: all that is known of a run or a plan, in sections that fold. */

import type { Pending, Plan, Run } from "pilotd-client";
import type { ComponentChildren } from "preact";
import { IconButton } from "./controls/buttons.js";
import { Facts, Fold, Unread } from "./controls/marks.js";
import { dotted, duration, json, money, when } from "./format.js";
import { useRead } from "./hooks.js";
import { SHORTCUTS } from "./keyboard.js";
import { panel } from "./panel.js";
import { RunLink } from "./plan/step.js";
import { FileBrowser, FileView } from "./run/files.js";
import { ItemView } from "./run/items.js";
import { Code, Output } from "./text/code.js";

/** Each name, with what draws its body. One with nothing to show is left out. */
type Sections = Record<string, (() => ComponentChildren) | false>;

export function Details() {
  const { run, plan } = panel;
  const own = run ? runSections(run) : plan ? planSections(plan) : {};
  const sections: Sections = { ...own, Keys: () => <Facts of={SHORTCUTS} /> };
  return (
    <aside id="details" class="drawer" tabIndex={-1} aria-label="Details">
      <div class="drawer-head">
        <h2>Details</h2>
        <IconButton icon="close" label="Close" onPress={() => panel.toggleDrawer("details")} />
      </div>
      <div class="drawer-body">
        {Object.entries(sections).map(
          ([name, body], index) =>
            body && (
              <Fold key={name} name={`details ${name}`} head={name} open={index === 0}>
                {body}
              </Fold>
            ),
        )}
      </div>
    </aside>
  );
}

function runSections(run: Run): Sections {
  const { validation, usage, error, result_path } = run;
  const revisions = panel.store.items(run.id).filter((item) => item.kind === "revision");
  return {
    Run: () =>
      facts({
        Id: run.id,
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
        Pool: run.placement && dotted(run.placement.pool, run.placement.node),
        Sandbox: run.contained
          ? "contained"
          : run.sandboxed
            ? "on"
            : dotted("off", run.sandbox_reason),
        Iterations: run.max_iterations !== null && `${run.iterations} of ${run.max_iterations}`,
        "Tokens in": usage.input_tokens,
        "Tokens out": usage.output_tokens,
        Tokens: atLeast(usage, usage.total_tokens),
        Context:
          usage.context_used !== null && `${usage.context_used} of ${usage.context_limit ?? "?"}`,
        Cost: usage.cost !== null && money(usage.cost, usage.currency),
        "Skills saved": run.skills_saved.join(", "),
        Started: when(run.created_at),
        Finished: run.finished_at && when(run.finished_at),
      }),
    Paths: () =>
      facts({
        Workspace: run.workspace,
        "Copy of": run.origin !== run.workspace && run.origin,
        Result: result_path,
      }),
    Files: () => <FileBrowser run={run} path="." />,
    Artifacts:
      run.artifacts.length > 0 &&
      (() =>
        run.artifacts.map(({ path }) => (
          <Fold key={path} name={`artifact ${path}`} head={path}>
            {() => <FileView run={run} path={path} />}
          </Fold>
        ))),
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
    Revisions:
      revisions.length > 0 &&
      (() => revisions.map((item) => <ItemView key={item.id} item={item} />)),
    Result:
      run.result != null
        ? () => <Code text={json(run.result)} language="json" />
        : result_path !== null && (() => <FileView run={run} path={result_path} />),
    "Pending interaction": pendingSection(run.pending),
    "Earlier turns":
      run.recent_turns.length > 0 &&
      (() => run.recent_turns.map(({ prompt, answer }) => facts({ You: prompt, Agent: answer }))),
    "Run log": () => <RunLog run={run} />,
  };
}

function RunLog({ run }: { run: Run }) {
  const { value, error } = useRead(() => panel.pilot.run.log({ run_id: run.id }), run.updated_at);
  if (!value) return <Unread error={error} />;
  return value.text ? <Output text={value.text} /> : <p class="hint">Empty.</p>;
}

function planSections(plan: Plan): Sections {
  const { spent, budget, approvals, decisions } = plan;
  const outOf = (show: (amount: number) => string, used: number | null, most?: number | null) =>
    used !== null && (most ? `${show(used)} of ${show(most)}` : show(used));
  const titleOf = (id: string | null) => plan.steps.find((step) => step.id === id)?.title ?? id;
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
        Planner: plan.planner_run_id && <RunLink id={plan.planner_run_id} />,
        Time: outOf(duration, spent.seconds, budget.seconds),
        Tokens: atLeast(spent, outOf(String, spent.tokens, budget.tokens)),
        Cost: outOf(money, spent.cost, budget.cost),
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
            dotted(titleOf(step_id), `${action} by ${by}`, reason),
          ),
        )),
    "Pending interaction": pendingSection(plan.pending),
  };
}

function facts(entries: Record<string, ComponentChildren>) {
  return <Facts of={entries} />;
}

function pendingSection(pending: Pending[]): Sections[string] {
  return pending.length > 0 && (() => <Code text={json(pending)} language="json" />);
}

function list(lines: string[]) {
  return (
    lines.length > 0 && (
      <ul>
        {lines.map((line) => (
          <li>{line}</li>
        ))}
      </ul>
    )
  );
}

function atLeast(counted: { lower_bound: boolean }, figure: ComponentChildren) {
  return counted.lower_bound && figure ? ["at least ", figure] : figure;
}
