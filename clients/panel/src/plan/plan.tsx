/** A plan: its steps, its changes or its report, and below them what it asks. */

import type { Plan } from "pilotd-client";
import { Link, Segments } from "../controls/buttons.js";
import { Badge, Facts, Unread, Warnings } from "../controls/marks.js";
import { useFollowed, useRead } from "../hooks.js";
import { panel } from "../panel.js";
import { Prompts } from "../prompts/prompts.js";
import { Review } from "../review/review.js";
import { Command, namedValues, Verbatim } from "../text/code.js";
import { Markdown } from "../text/markdown.js";
import { PlanEditor } from "./editor.js";
import { editsOf } from "./edits.js";
import { Progress } from "./progress.js";
import { RevisedNote } from "./revised.js";
import { RunLink, WaitingFor } from "./step.js";
import { Steps } from "./steps.js";

export function PlanPage({ id }: { id: string }) {
  const { error } = useFollowed("plan", id);
  const { plan, route } = panel;
  if (!plan) {
    return (
      <div class="empty">
        <Unread error={error} />
      </div>
    );
  }
  const hasChanges =
    Boolean(plan.copy && plan.actions.includes("diff")) || plan.actions.includes("follow_up");
  const tabs = { steps: "Steps", ...(hasChanges && { changes: "Changes" }), report: "Report" };
  const tab = route.tab && route.tab in tabs ? (route.tab as keyof typeof tabs) : "steps";
  const content = () => {
    if (editsOf(plan)) return <PlanEditor plan={plan} />;
    if (tab === "changes") return <Review work={plan} />;
    return tab === "report" ? <Report plan={plan} /> : <Outline plan={plan} />;
  };
  return (
    <>
      {plan.approvals.length > 0 && !editsOf(plan) && (
        <div class="strip">
          <Segments
            label="Show"
            choices={tabs}
            current={tab}
            onChoose={(tab) => panel.go({ plan: id, tab: tab === "steps" ? null : tab })}
          />
          <Progress steps={plan.steps} />
        </div>
      )}
      {content()}
      <Prompts work={plan} />
    </>
  );
}

function Outline({ plan }: { plan: Plan }) {
  const { deliver, parent_id } = plan;
  const parent = panel.store.plans.get(parent_id ?? "");
  const from = parent?.steps.find(({ id }) => id === plan.from_step)?.title ?? plan.from_step;
  const followUps = [...panel.store.plans.values()].filter((one) => one.parent_id === plan.id);
  const comments = plan.comments.map(
    ({ path, line, text }) => `${path}${line ? `:${line}` : ""}: ${text}`,
  );
  return (
    <div class="page column" tabIndex={-1}>
      {plan.final && plan.changes === "pending" && (
        <p class="callout good">
          Its changes are not in your folder yet.{" "}
          <Link to={{ plan: plan.id, tab: "changes" }}>Review the changes</Link>
        </p>
      )}
      {plan.revised && <RevisedNote revision={plan.revision} {...plan.revised} />}
      {plan.goal && plan.goal !== plan.title && <Verbatim text={plan.goal} />}
      {plan.status === "drafting" && (
        <p class="hint">
          The planner is drafting. {plan.planner_run_id && <RunLink id={plan.planner_run_id} />}
        </p>
      )}
      {plan.status === "drafting" && <WaitingFor runId={plan.planner_run_id} />}
      {plan.status !== "proposed" && <Warnings of={plan.warnings} />}
      <Facts
        of={{
          Follows: parent_id && [
            <Link to={{ plan: parent_id }}>{parent?.title ?? parent_id}</Link>,
            from && `, from just after “${from}”`,
          ],
          "Followed by":
            followUps.length > 0 &&
            followUps.map(({ id, title }) => (
              <p key={id}>
                <Link to={{ plan: id }}>{title}</Link>
              </p>
            )),
          Comments: comments.length > 0 && <Verbatim text={comments.join("\n")} />,
          Overlaps: plan.overlaps.join(", "),
          Contained:
            plan.contained && (plan.autonomy ? "Its agents work unasked, in their sandbox" : "Yes"),
          Notes: plan.notes && <Verbatim text={plan.notes} />,
          Arguments: namedValues(plan.arguments),
          "Leave out": plan.leave_out.length > 0 && <Command text={plan.leave_out.join(", ")} />,
          Pool: plan.pools.join(", ") || plan.pool,
          Send: plan.pools.length > 0 && plan.send.length > 0 && (
            <Command text={plan.send.join(", ")} />
          ),
          Setup: planCommand(plan.setup, plan.setup_status, plan.setup_run_id),
          Verify: planCommand(plan.verify, plan.verify_status, plan.verify_run_id),
          Review: plan.review,
          Deliver: deliver && (
            <Command text={deliver.branch + (deliver.to ? ` to ${deliver.to}` : "")} />
          ),
        }}
      />
      {plan.steps.length > 0 && <Steps plan={plan} />}
    </div>
  );
}

function planCommand(line: string | null, status: string | null, runId: string | null) {
  return (
    line && (
      <div class="buttons">
        <Command text={line} />
        {status && status !== "pending" && <Badge status={status} />}
        {runId && <RunLink id={runId} />}
      </div>
    )
  );
}

function Report({ plan }: { plan: Plan }) {
  const read = () => panel.pilot.plan.report({ plan_id: plan.id });
  const { value, error } = useRead(read, plan.status_seq, plan.changes);
  return (
    <section class="page column" aria-label="Report" tabIndex={0}>
      {value ? <Markdown text={value.markdown} /> : <Unread error={error} />}
    </section>
  );
}
