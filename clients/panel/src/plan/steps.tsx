/** A plan's steps: a graph where there is room, and a list. */

import type { Plan, Step } from "pilotd-client";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Link } from "../controls/buttons.js";
import { NARROW, panel } from "../panel.js";
import { Graph } from "./graph.js";
import { isDrawable } from "./layout.js";
import { StepView } from "./step.js";

export function Steps({ plan }: { plan: Plan }) {
  const { steps } = plan;
  const list = useRef<HTMLOListElement>(null);
  const chosen = steps.find(({ id }) => id === panel.route.step);
  const followed = useFollowedStep(steps);
  const open = chosen ?? followed;
  const fits = useMemo(() => steps.length > 1 && isDrawable(steps), [plan.revision]);
  const isDrawn = fits && !NARROW.matches;
  // What is to be approved is shown whole, whichever step is chosen.
  const isProposed = plan.status === "proposed";
  const listed = isDrawn && open && !isProposed ? [open] : steps;
  useLayoutEffect(() => {
    if (listed.length === 1 || !open) return;
    list.current?.querySelector("[data-open]")?.scrollIntoView({ block: "nearest" });
  }, [open?.id, isDrawn]);
  return (
    <>
      {isDrawn && <Graph plan={plan} open={open} />}
      {chosen && !isProposed && (
        <p class="hint">
          <Link to={{ plan: plan.id }}>{followed ? "Follow the work" : "Show all steps"}</Link>
        </p>
      )}
      <ol ref={list} class="steps" aria-label="Steps">
        {listed.map((step, index) => (
          <StepView
            key={step.id}
            plan={plan}
            step={step}
            number={1 + (listed === steps ? index : steps.indexOf(step))}
            detail={
              step === open
                ? "open"
                : isProposed && step.status !== "completed"
                  ? "defined"
                  : "brief"
            }
          />
        ))}
      </ol>
    </>
  );
}

/** One that waits for a person, or else one that runs. It stays the same while it can. */
function useFollowedStep(steps: Step[]): Step | undefined {
  const last = useRef<string | undefined>(undefined);
  const running = steps.filter((step) => step.status === "running");
  const waiting = running.filter((step) => panel.store.runs.get(step.run_id ?? "")?.pending.length);
  const failed = steps.filter((step) => step.status === "failed");
  const candidates = [waiting, running, failed].find((some) => some.length) ?? [];
  const step = candidates.find(({ id }) => id === last.current) ?? candidates[0];
  last.current = step?.id ?? last.current;
  // Between one step's end and the next one's start, the page must not jump.
  return (
    step ??
    (panel.plan?.status === "running" ? steps.find(({ id }) => id === last.current) : undefined)
  );
}
