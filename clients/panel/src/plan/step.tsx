/** One step: in brief, as it is defined, or with all that it has done. */

import { type Plan, revealed, type Step } from "pilotd-client";
import { useState } from "preact/hooks";
import { Button, Link, Segments } from "../controls/buttons.js";
import { Badge, Facts, Unread } from "../controls/marks.js";
import { classes, dotted, when } from "../format.js";
import { useFollowed } from "../hooks.js";
import { NARROW, panel } from "../panel.js";
import { goBackTo } from "../review/follow_up.js";
import { StepDiff } from "../review/review.js";
import { Transcript } from "../run/transcript.js";
import { toneOf } from "../standing.js";
import { Command, coloured, namedValues, Verbatim } from "../text/code.js";
import { Markdown } from "../text/markdown.js";

const MOST_CHIPS = 20;

/** A step whose run is held up is not just running. */
export function standingOfStep(step: Step): string {
  const run = step.status === "running" ? panel.store.runs.get(step.run_id ?? "") : undefined;
  return run?.pending.length ? run.status : step.status;
}

export function StepView(props: {
  plan: Plan;
  step: Step;
  number: number;
  detail: "brief" | "defined" | "open";
}) {
  const { plan, step, detail } = props;
  const standing = standingOfStep(step);
  const effort = dotted(
    step.attempts > 1 && `attempt ${step.attempts}`,
    step.iterations > 0 &&
      `${step.iterations}/${plan.max_iterations}${NARROW.matches ? "" : " iterations"}`,
  );
  const isChosen = panel.route.step === step.id;
  return (
    <li
      class="step"
      aria-current={step.status === "running" ? "step" : undefined}
      data-open={detail === "open" || undefined}
    >
      <span class={classes("number", toneOf(standing))}>{props.number}</span>
      <div class="step-body">
        <div class="step-head">
          <h3>
            <Link to={{ plan: plan.id, step: isChosen ? null : step.id }}>
              {revealed(step.title)}
            </Link>
          </h3>
          <small>{effort}</small>
          <Badge status={standing} />
        </div>
        {detail === "brief" ? (
          <p class="hint one-line">
            {coloured((step.error?.message ?? step.summary ?? "").slice(0, 300))}
          </p>
        ) : (
          <Definition plan={plan} step={step} />
        )}
        {detail === "open" && <Outcome plan={plan} step={step} />}
      </div>
    </li>
  );
}

function Definition({ plan, step }: { plan: Plan; step: Step }) {
  const chips = step.depends_on.slice(0, MOST_CHIPS).map((id) => {
    const at = plan.steps.findIndex((other) => other.id === id);
    const other = plan.steps[at];
    return (
      <span
        class={classes("chip", toneOf(other?.status))}
      >{`${at + 1}. ${other?.title ?? id}`}</span>
    );
  });
  const more = step.depends_on.length - chips.length;
  return (
    <>
      {step.instruction && step.instruction !== step.title && <Verbatim text={step.instruction} />}
      <Facts
        of={{
          After: chips.length > 0 && [chips, more > 0 && `and ${more} more`],
          Runs: step.command && <Command text={step.command} />,
          Skill: step.skill,
          Input: namedValues(step.input),
          Parameters: namedValues(step.parameters),
          Check: step.check && <Command text={step.check} />,
          Reviewer: step.review,
          Tools: step.tool_hint && revealed(step.tool_hint),
          Profile: step.profile,
          "Taken over by": step.fallback,
          "Waits until": step.retry_at && when(step.retry_at),
        }}
      />
    </>
  );
}

function Outcome({ plan, step }: { plan: Plan; step: Step }) {
  const [shown, show] = useState<"transcript" | "diff">("transcript");
  const { run_id, error, summary } = step;
  const hasDiff = step.checkpoint !== null && plan.actions.includes("diff");
  const reviews = step.reviews.map((review) => (
    <div key={review.run_id} class="verdict">
      <div class="buttons">
        <Badge status={review.accepted ? "accepted" : "rejected"} /> by {review.profile}
        <RunLink id={review.run_id} />
      </div>
      <Markdown text={review.findings} />
    </div>
  ));
  const canGoBack = step.status === "completed" && plan.copy && panel.allows(plan, "follow_up");
  return (
    <>
      <Facts
        of={{
          // A command's summary is the end of its output, which the transcript shows.
          Result: summary && !step.command && <Markdown text={summary} />,
          Review: reviews.length > 0 && reviews,
        }}
      />
      <WaitingFor runId={run_id} />
      {error && <p class="toned bad verbatim">{coloured(error.message)}</p>}
      {error?.hint && <p class="hint">{error.hint}</p>}
      {run_id && (
        <>
          <div class="buttons">
            {hasDiff && (
              <Segments
                label="Of this step"
                choices={{ transcript: "Transcript", diff: "Diff" }}
                current={shown}
                onChoose={(choice: typeof shown) => show(choice)}
              />
            )}
            <Link to={{ run: run_id }}>Open its run</Link>
            {canGoBack && (
              <Button class="link" onPress={() => goBackTo(plan, step)}>
                Go back to this step
              </Button>
            )}
          </div>
          {hasDiff && shown === "diff" ? (
            <StepDiff plan={plan} step={step} />
          ) : (
            <StepTranscript key={run_id} id={run_id} />
          )}
        </>
      )}
    </>
  );
}

function StepTranscript({ id }: { id: string }) {
  const { ready, error } = useFollowed("run", id);
  return (
    <div class="step-transcript">
      {ready ? <Transcript runId={id} /> : <Unread error={error} />}
    </div>
  );
}

export function WaitingFor({ runId }: { runId: string | null }) {
  const reason = panel.store.runs.get(runId ?? "")?.waiting_for;
  return reason ? <p class="hint">Waiting for: {reason}</p> : null;
}

export function RunLink({ id }: { id: string }) {
  return <Link to={{ run: id }}>Transcript</Link>;
}
