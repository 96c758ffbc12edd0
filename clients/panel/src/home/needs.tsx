/** What needs a person, across projects, the most urgent first. */

import { type Pending, type Plan, type Run, revealed } from "pilotd-client";
import { Button, Link } from "../controls/buttons.js";
import { ProjectLabel } from "../controls/marks.js";
import { ago, classes, count, when } from "../format.js";
import { useJustChanged } from "../hooks.js";
import { startNew } from "../keyboard.js";
import { isPlan, panel } from "../panel.js";
import { PermissionCard } from "../prompts/permission.js";
import { markSeen } from "../seen.js";

const SHOWN = 50;
// More would push the rest out of sight.
const ANSWERED_HERE = 2;
const KINDS: Record<string, [string, string]> = {
  permission: ["Permission", "wait"],
  auth: ["Sign in", "wait"],
  question: ["Question", "wait"],
  failure: ["Stuck", "bad"],
  approval: ["Approval", "wait"],
  reconnect: ["Cut off", "wait"],
  failed: ["Failed", "bad"],
  changes: ["Review", "good"],
};

export function Needs() {
  const { needs } = panel;
  const isHeld = useJustChanged(
    needs
      .slice(0, SHOWN)
      .map(({ id }) => id)
      .join(),
  );
  const shown = panel.isUnfolded("all needs") ? needs : needs.slice(0, SHOWN);
  return (
    <section class={classes("part", isHeld && "held")} aria-label="Needs you">
      <h2>Needs you</h2>
      {!needs.length && (
        <p class="hint">
          Nothing needs you.{" "}
          {panel.may("run.start") && (
            <Button class="link" onPress={startNew}>
              Start a chat or a plan
            </Button>
          )}
        </p>
      )}
      <ul class="listing">
        {shown.map((pending, index) => {
          const work = panel.inbox.subjectOf(pending);
          return (
            work && (
              <Need
                key={pending.id}
                {...{ pending, work }}
                isAnsweredHere={index < ANSWERED_HERE}
              />
            )
          );
        })}
      </ul>
      {shown.length < needs.length && (
        <Button class="quiet" onPress={() => panel.setUnfolded("all needs", true)}>
          Show all {needs.length}
        </Button>
      )}
    </section>
  );
}

function Need({
  pending,
  work,
  isAnsweredHere,
}: {
  pending: Pending;
  work: Run | Plan;
  isAnsweredHere: boolean;
}) {
  const { kind, created_at, step_id } = pending;
  const [label, tone] = KINDS[kind] ?? ["Waiting", "wait"];
  const tab = kind === "changes" || (isPlan(work) && work.delivery?.error) ? "changes" : null;
  const to = isPlan(work)
    ? { plan: work.id, tab, step: tab ? null : step_id }
    : { run: work.id, tab };
  const hasCard = kind === "permission" && isAnsweredHere;
  return (
    <li class="need">
      <Link to={to} class="listed">
        <span class={classes("badge", tone)}>{label}</span>
        <strong class="one-line">{work.title}</strong>
        <ProjectLabel work={work} />
        <time title={when(created_at)}>{ago(created_at)}</time>
        {!hasCard && (
          <span class="hint one-line second">
            {revealed(summaryOf(pending, work).slice(0, 300))}
          </span>
        )}
      </Link>
      {kind === "failed" && (
        <Button
          class="quiet"
          aria-label={`Dismiss ${work.title}`}
          onPress={() => panel.act(pending.id, () => markSeen(work))}
        >
          Dismiss
        </Button>
      )}
      {hasCard && <PermissionCard pending={pending} />}
    </li>
  );
}

function summaryOf({ kind, message }: Pending, work: Run | Plan): string {
  if (kind === "changes") return "Its changes wait for your review.";
  if (!isPlan(work)) return kind === "failed" ? (work.error?.message ?? message) : message;
  if (kind === "approval") {
    return `Revision ${work.revision} has ${count(work.steps.length, "step")}.`;
  }
  if (kind !== "failed" && kind !== "failure") return message;
  const failed = work.steps.filter((step) => step.status === "failed");
  const titles = failed.map(({ title }) => title).join(", ");
  if (failed.length > 1) return `${failed.length} steps failed: ${titles}`;
  const error = work.delivery?.error ?? failed[0]?.error ?? work.error;
  return [titles, error?.message ?? message].filter(Boolean).join(": ");
}
