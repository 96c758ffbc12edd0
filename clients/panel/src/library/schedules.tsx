/** Work that starts by itself, and how it has fared. */

import type { Schedule } from "pilotd-client";
import { Button, Buttons, Link } from "../controls/buttons.js";
import { Badge, Facts, Fold, Unread, Warnings } from "../controls/marks.js";
import { dotted, duration, when } from "../format.js";
import { useEventCount, useRead } from "../hooks.js";
import { panel } from "../panel.js";
import { Command, Verbatim } from "../text/code.js";
import { ScheduleForm } from "./schedule_form.js";
import { ScheduledWork } from "./scheduled_work.js";

const FIRINGS_SHOWN = 20;

export function Schedules() {
  const version = useEventCount("schedule.updated", "firing.updated");
  const { value, error } = useRead(() => panel.pilot.list("schedule.list", {}), version);
  const { schedule: id } = panel.route;
  const edited = value?.items.find((one) => one.id === id);
  if (id === "new" || edited) return <ScheduleForm schedule={edited} />;
  return (
    <div class="page column" tabIndex={-1}>
      {panel.may("schedule.create") && (
        <Buttons>
          <Button onPress={() => panel.go({ view: "schedules", schedule: "new" })}>
            New schedule
          </Button>
        </Buttons>
      )}
      {!value && <Unread error={error} />}
      {value?.items.length === 0 && <p class="empty">Nothing is scheduled.</p>}
      {value?.items.map((schedule) => (
        <ScheduleView key={schedule.id} schedule={schedule} version={version} />
      ))}
    </div>
  );
}

function ScheduleView({ schedule, version }: { schedule: Schedule; version: number }) {
  const { id: schedule_id, title, paused, run, plan, cron, every } = schedule;
  const calls = panel.pilot.schedule;
  const workspace = (plan ?? run)?.workspace;
  const text = plan?.goal ?? run?.prompt;
  // Setting such work going approves it.
  const needsApproval = Boolean(plan?.steps || (plan ?? run)?.autonomy);
  const mayStart = panel.may("schedule.trigger") && (!needsApproval || panel.may("plan.approve"));
  const starting = (verb: string, call: () => Promise<unknown>) => () => {
    const question = {
      title: `${verb} “${title}”?`,
      text: "This approves its work, as it is shown.",
      verb: `${verb} it`,
    };
    if (needsApproval) panel.actIfConfirmed(schedule_id, question, call);
    else panel.act(schedule_id, call);
  };
  const setPaused = () => calls.update({ schedule_id, paused: !paused });
  const trigger = starting("Run", async () => {
    await calls.trigger({ schedule_id });
    panel.setUnfolded(schedule_id, true);
  });
  const remove = () =>
    panel.actIfConfirmed(
      schedule_id,
      { title: `Delete “${title}”?`, text: "Work that it has started goes on.", verb: "Delete it" },
      () => calls.delete({ schedule_id }),
    );
  return (
    <section class="box" aria-label={title}>
      <div class="step-head">
        <h2>{title}</h2>
        {workspace && (
          <span class="project" title={workspace}>
            {panel.nameOf(workspace)}
          </span>
        )}
        {paused && <Badge status="paused" />}
      </div>
      <Facts
        of={{
          When: cron ? (
            <Command text={`${cron} (${schedule.timezone})`} />
          ) : (
            `Every ${duration(every ?? 0)}`
          ),
          Next: schedule.next_at && when(schedule.next_at),
          [plan ? "Goal" : "Prompt"]: text && text !== title && <Verbatim text={text} />,
          Skill: run?.skill,
          Paused: schedule.pause_reason,
        }}
      />
      <ScheduledWork schedule={schedule} />
      <Warnings of={schedule.warnings} />
      <Fold name={schedule_id} head="History">
        {() => <History id={schedule_id} version={version} />}
      </Fold>
      <Buttons>
        {mayStart && <Button onPress={trigger}>Run now</Button>}
        {(paused ? mayStart : panel.may("schedule.update")) && (
          <Button
            onPress={
              paused ? starting("Resume", setPaused) : () => panel.act(schedule_id, setPaused)
            }
          >
            {paused ? "Resume" : "Pause"}
          </Button>
        )}
        {mayStart && (
          <Button onPress={() => panel.go({ view: "schedules", schedule: schedule_id })}>
            Edit
          </Button>
        )}
        {panel.may("schedule.delete") && (
          <Button class="danger" onPress={remove}>
            Delete
          </Button>
        )}
      </Buttons>
    </section>
  );
}

function History({ id, version }: { id: string; version: number }) {
  const { value, error } = useRead(
    () => panel.pilot.schedule.history({ schedule_id: id, limit: FIRINGS_SHOWN }),
    version,
  );
  if (!value) return <Unread error={error} />;
  if (!value.items.length) return <p class="hint">It has not fired yet.</p>;
  return (
    <ul>
      {value.items.map(({ id, status, due_at, reason, triggered_by, run_id, plan_id }) => (
        <li key={id} class="buttons">
          <Badge status={status} />
          {run_id || plan_id ? (
            <Link to={plan_id ? { plan: plan_id } : { run: run_id }}>{when(due_at)}</Link>
          ) : (
            when(due_at)
          )}
          <span class="hint">{dotted(triggered_by && `by ${triggered_by}`, reason)}</span>
        </li>
      ))}
    </ul>
  );
}
