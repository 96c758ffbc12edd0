/** A plan's dependency graph, with each step's live status. */

import { type Plan, revealed, type Step } from "pilotd-client";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Button, IconButton, Link } from "../controls/buttons.js";
import { classes } from "../format.js";
import { panel } from "../panel.js";
import { statusWords, toneOf } from "../standing.js";
import { layOut, NODE } from "./layout.js";
import { standingOfStep } from "./step.js";

// Below this, titles are hard to read, so the graph scrolls in place of shrinking.
const SMALLEST_FIT = 0.8;
const ZOOM_STEP = 1.25;

export function Graph({ plan, open }: { plan: Plan; open?: Step }) {
  const { steps } = plan;
  const { width, height, places, edges } = useMemo(() => layOut(steps), [plan.revision]);
  const view = useRef<HTMLDivElement>(null);
  const [chosenZoom, setZoom] = useState<number>();
  const [room, setRoom] = useState(width);
  useLayoutEffect(() => setRoom(view.current?.clientWidth ?? width));
  const zoom = chosenZoom ?? Math.max(SMALLEST_FIT, Math.min(1, room / width));
  const showAll = () =>
    setZoom(Math.min(1, room / width, (view.current?.clientHeight ?? height) / height));

  useLayoutEffect(() => {
    const [place, box] = [places.get((open ?? steps[0])?.id ?? ""), view.current];
    if (!place || !box) return;
    // scrollIntoView would move the page too.
    box.scrollTo({
      left: (place.x + NODE.width / 2) * zoom - box.clientWidth / 2,
      top: (place.y + NODE.height / 2) * zoom - box.clientHeight / 2,
    });
  }, [open?.id, zoom, places]);

  const byId = new Map(steps.map((step) => [step.id, step]));
  const lookOf = (from: string, to: string) =>
    classes(
      "edge",
      byId.get(from)?.status === "completed" && "done",
      [from, to].includes(open?.id ?? "") && "near",
    );
  return (
    <section class="graph" aria-label="Graph">
      <div ref={view} class="graph-view">
        <div class="graph-area" style={{ width: `${width}px`, height: `${height}px`, zoom }}>
          <svg width={width} height={height} aria-hidden="true">
            {edges.map(({ from, to, path }) => (
              <path key={`${from} ${to}`} class={lookOf(from, to)} d={path} />
            ))}
          </svg>
          {steps.map((step, index) => {
            const { x = 0, y = 0 } = places.get(step.id) ?? {};
            const box = {
              left: `${x}px`,
              top: `${y}px`,
              width: `${NODE.width}px`,
              height: `${NODE.height}px`,
            };
            return (
              <Node
                key={step.id}
                {...{ plan, step, box }}
                number={index + 1}
                isOpen={step === open}
              />
            );
          })}
        </div>
      </div>
      <div class="graph-zoom">
        <IconButton
          icon="less"
          label="Zoom out"
          repeats
          onPress={() => setZoom(Math.max(0.1, zoom / ZOOM_STEP))}
        />
        <IconButton
          icon="add"
          label="Zoom in"
          repeats
          onPress={() => setZoom(Math.min(1.5, zoom * ZOOM_STEP))}
        />
        <Button class="quiet" onPress={showAll}>
          Fit
        </Button>
      </div>
    </section>
  );
}

function Node(props: {
  plan: Plan;
  step: Step;
  number: number;
  isOpen: boolean;
  box: Record<string, string>;
}) {
  const { plan, step, isOpen } = props;
  const standing = standingOfStep(step);
  const isChosen = panel.route.step === step.id;
  return (
    <Link
      to={{ plan: plan.id, step: isChosen ? null : step.id }}
      class={classes("node", toneOf(standing), step.status === "running" && "active")}
      style={props.box}
      title={step.title}
      aria-current={isOpen}
    >
      <span class="node-title">
        {props.number}. {revealed(step.title)}
      </span>
      <span class="node-foot">
        <span class="toned">{statusWords(standing)}</span>
        {step.iterations > 0 && (
          <span title="Iterations">{`${step.iterations}/${plan.max_iterations}`}</span>
        )}
      </span>
    </Link>
  );
}
