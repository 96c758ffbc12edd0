import type { Step } from "pilotd-client";
import { classes, count } from "../format.js";
import { toneOf } from "../standing.js";

const MOST_PIECES = 60;

/** A piece for each step, or for each colour if there are many. */
export function Progress({ steps }: { steps: Step[] }) {
  const done = steps.filter((step) => step.status === "completed").length;
  const tones = steps.map((step) => toneOf(step.status));
  const pieces =
    steps.length <= MOST_PIECES
      ? tones.map((tone) => ({ tone, size: 1 }))
      : ["good", "busy", "bad", "idle"].map((tone) => ({
          tone,
          size: tones.filter((one) => one === tone).length,
        }));
  return (
    <div class="progress">
      <div
        class="bar"
        role="progressbar"
        aria-label="Steps completed"
        aria-valuenow={done}
        aria-valuemax={steps.length}
      >
        {pieces.map(({ tone, size }) => (
          <span class={classes("piece", tone)} style={{ flexGrow: size }} />
        ))}
      </div>
      {done} of {count(steps.length, "step")}
    </div>
  );
}
