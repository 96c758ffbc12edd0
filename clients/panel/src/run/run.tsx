/** A run: its transcript, what it asks, and the reply box. */

import type { Run } from "pilotd-client";
import { Link, Segments } from "../controls/buttons.js";
import { Fold, Unread, Warnings } from "../controls/marks.js";
import { classes } from "../format.js";
import { useFollowed } from "../hooks.js";
import { panel } from "../panel.js";
import { Progress } from "../plan/progress.js";
import { Prompts } from "../prompts/prompts.js";
import { Review } from "../review/review.js";
import { ReplyBox } from "./reply.js";
import { Transcript } from "./transcript.js";

export function RunPage({ id }: { id: string }) {
  const { ready, error } = useFollowed("run", id);
  const { run, route } = panel;
  if (!(run && ready)) {
    return (
      <div class="empty">
        <Unread error={error} />
      </div>
    );
  }
  const hasDiff = run.actions.includes("diff");
  const tab = hasDiff && route.tab === "changes" ? "changes" : "chat";
  return (
    <>
      {run.plan_id && <PlanStrip id={run.plan_id} step={run.step_id} />}
      {hasDiff && (
        <div class="strip">
          <Segments
            label="Show"
            choices={{ chat: "Chat", changes: "Changes" }}
            current={tab}
            onChoose={(tab) => panel.go({ run: id, tab })}
          />
          {tab === "chat" && <Warnings of={run.warnings} />}
        </div>
      )}
      {tab === "changes" ? (
        <Review work={run} />
      ) : (
        <>
          {run.todos.length > 0 && <Todos run={run} />}
          <Transcript runId={id} />
        </>
      )}
      <Prompts work={run} />
      {tab === "chat" && <ReplyBox run={run} />}
    </>
  );
}

function PlanStrip({ id, step }: { id: string; step: string | null }) {
  useFollowed("plan", id);
  const plan = panel.store.plans.get(id);
  return (
    <div class="strip">
      <Link to={{ plan: id, step }}>Plan: {plan?.title ?? id}</Link>
      {plan && <Progress steps={plan.steps} />}
    </div>
  );
}

function Todos({ run: { todos } }: { run: Run }) {
  const done = todos.filter((todo) => todo.status === "completed").length;
  const active = todos.find((todo) => todo.status === "in_progress");
  const head = [
    `Agent's to-do list ${done}/${todos.length}`,
    <span class="aside">{active?.text}</span>,
  ];
  return (
    <section class="todos">
      <Fold name="todos" head={head}>
        {() => (
          <ul>
            {todos.map(({ text, status }) => (
              <li class={classes("todo", status)}>{text}</li>
            ))}
          </ul>
        )}
      </Fold>
    </section>
  );
}
