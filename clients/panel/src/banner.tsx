/** What is shown, how it stands, and what can be done to it now. */

import type { Plan, Run } from "pilotd-client";
import { Button, IconButton } from "./controls/buttons.js";
import { Badge, ProjectLabel } from "./controls/marks.js";
import { ago, dotted, when } from "./format.js";
import { type Confirmation, type Drawer, panel } from "./panel.js";
import { editsOf } from "./plan/edits.js";
import { LayoutSwitch } from "./run/transcript.js";
import { standingOf } from "./standing.js";

const RUN_ACTIONS = {
  connect: "Connect",
  interrupt: "Interrupt",
  finish: "Finish",
  disconnect: "Disconnect",
  cancel: "Cancel",
} as const;
type RunAction = keyof typeof RUN_ACTIONS;

const ENDINGS: Partial<Record<RunAction, Confirmation>> = {
  finish: { title: "Finish this chat?", text: "It takes no more messages.", verb: "Finish it" },
  cancel: { title: "Cancel this run?", text: "It stops now, for good.", verb: "Cancel it" },
};

export function Banner({ title }: { title: string }) {
  const { run, plan, needs, host } = panel;
  const work = run ?? plan;
  const isLit = needs.some((one) => ![one.plan_id, one.run_id].includes(work?.id ?? ""));
  const toggle = (name: Drawer, label: string, lit = false) => (
    <IconButton
      icon={name}
      label={label}
      repeats
      aria-expanded={panel.drawers[name]}
      aria-controls={name}
      data-lit={lit || undefined}
      onPress={() => panel.toggleDrawer(name)}
    />
  );
  return (
    <header class="banner">
      <div class="headline">
        {toggle("runs", "Runs", isLit && !panel.drawers.runs)}
        {host.back?.isPossible() && (
          <IconButton icon="back" label="Back" repeats onPress={host.back.go} />
        )}
        <h1 title={work?.title}>{work?.title ?? (title || "Loading…")}</h1>
        {work && (
          <span class="standing" role="status">
            <Badge status={standingOf(work)} />
          </span>
        )}
        {toggle("details", "Details")}
      </div>
      {work && (
        <div class="subline">
          <p class="meta">
            <ProjectLabel work={work} /> {run ? runFacts(run) : plan && planFacts(plan)}
            {" · "}
            <time title={when(work.updated_at)}>{ago(work.updated_at)}</time>
          </p>
          <div class="actions">{run ? runActions(run) : plan && planActions(plan)}</div>
        </div>
      )}
    </header>
  );
}

function runFacts(run: Run): string {
  const request = run.request_id && `request ${run.request_id}`;
  return dotted(run.backend, run.engine ?? run.agent, run.model, run.id, request);
}

function planFacts(plan: Plan): string {
  return dotted(plan.profile, plan.revision > 0 && `revision ${plan.revision}`, plan.id);
}

function runActions(run: Run) {
  // Interrupt keeps its place between turns, so that no other button slides under the pointer.
  const keepsPlace = (verb: RunAction) =>
    verb === "interrupt" && run.interactive && panel.allows(run, "disconnect");
  const buttons = (Object.keys(RUN_ACTIONS) as RunAction[])
    .filter((verb) => panel.allows(run, verb) || keepsPlace(verb))
    .map((verb) => {
      const [name, question] = [`${verb} ${run.id}`, ENDINGS[verb]];
      const call = () => panel.pilot.run[verb]({ run_id: run.id });
      return (
        <Button
          key={verb}
          class={verb === "cancel" ? "quiet danger" : "quiet"}
          busy={name}
          disabled={!panel.allows(run, verb)}
          onPress={() =>
            question ? panel.actIfConfirmed(name, question, call) : panel.act(name, call)
          }
        >
          {RUN_ACTIONS[verb]}
        </Button>
      );
    });
  return [buttons, <LayoutSwitch key="layout" />];
}

function planActions(plan: Plan) {
  // Beside an editor, it would be taken for the way to leave that.
  if (!panel.allows(plan, "cancel") || editsOf(plan)) return null;
  const question = {
    title: "Cancel this plan?",
    text: "Its steps stop now, and it cannot be started again. What they have changed is kept.",
    verb: "Cancel it",
  };
  const cancel = () => panel.pilot.plan.cancel({ plan_id: plan.id });
  return (
    <Button
      class="quiet danger"
      busy={plan.id}
      onPress={() => panel.actIfConfirmed(plan.id, question, cancel)}
    >
      Cancel the plan
    </Button>
  );
}
