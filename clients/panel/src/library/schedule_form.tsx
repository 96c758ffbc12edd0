/** Making a schedule, or changing one. What the form does not show stays as it is. */

import type { Schedule } from "pilotd-client";
import { Button, Buttons, Link, Segments } from "../controls/buttons.js";
import { Field, Form, ProfileField, Tick, WorkspaceField } from "../controls/fields.js";
import { TIME_ZONE, when } from "../format.js";
import { useRead } from "../hooks.js";
import { KeptForm } from "../kept.js";
import { discardingEdits, panel } from "../panel.js";
import { ScheduledWork } from "./scheduled_work.js";

const DISCARD = discardingEdits("Nothing else changes.");

export function ScheduleForm({ schedule }: { schedule?: Schedule }) {
  const { plan, run } = schedule ?? {};
  const work = plan ?? run;
  const form = new KeptForm(
    `schedule ${schedule?.id ?? "new"}`,
    {
      title: schedule?.title ?? "",
      kind: (run ? "run" : "plan") as "run" | "plan",
      text: plan?.goal ?? run?.prompt ?? "",
      workspace: work ? (work.workspace ?? "") : panel.usualFolder,
      profile: work?.profile ?? "",
      contained: Boolean(work?.autonomy),
      branch: plan?.deliver?.branch ?? "",
      timing: schedule ? (schedule.cron ?? `${schedule.every}s`) : "30 2 * * *",
      timezone: schedule?.timezone ?? TIME_ZONE,
    },
    schedule ? [] : ["workspace"],
  );
  const timing = () => {
    const { timing, timezone } = form.values;
    return /^\d[\w.]*$/.test(timing.trim()) ? { every: timing.trim() } : { cron: timing, timezone };
  };
  const next = useRead(() => panel.pilot.schedule.preview({ ...timing(), count: 3 }), timing());
  const submit = () =>
    panel.act("schedule", async () => {
      const { title, kind, text, workspace, profile, contained, branch } = form.values;
      const common = {
        workspace: panel.expanded(workspace),
        profile: profile || null,
        autonomy: contained ? ("contained" as const) : null,
      };
      const deliver = branch.trim() ? { ...plan?.deliver, branch: branch.trim() } : null;
      const given = {
        title: title || null,
        ...timing(),
        ...(kind === "plan"
          ? { plan: { ...plan, ...common, goal: text || null, deliver } }
          : {
              run: { ...run, ...common, workspace: common.workspace || null, prompt: text || null },
            }),
      };
      if (schedule) await panel.pilot.schedule.update({ schedule_id: schedule.id, ...given });
      else await panel.pilot.schedule.create(given);
      form.clear();
      panel.go({ view: "schedules" }, true);
    });
  const { kind } = form.values;
  const needsText = !(plan?.steps || run?.skill);
  return (
    <Form class="page column" label="Schedule" onSubmit={submit}>
      {!schedule && (
        <Segments
          label="Kind"
          choices={{ plan: "Plan", run: "Prompt" }}
          current={kind}
          onChoose={(kind) => form.set({ kind })}
        />
      )}
      <Field label="Title">
        <input {...form.text("title")} />
      </Field>
      {needsText && (
        <Field label={kind === "plan" ? "Goal" : "Prompt"}>
          <textarea required {...form.text("text")} />
        </Field>
      )}
      <WorkspaceField required={!run?.skill} {...form.text("workspace")} />
      {needsText && <ProfileField {...form.text("profile")} />}
      <div class="fields">
        <Field label="When" hint="Five fields as in cron, or an interval such as 6h.">
          <input class="mono" required {...form.text("timing")} />
        </Field>
        <Field label="Time zone">
          <input required {...form.text("timezone")} />
        </Field>
      </div>
      <p class={next.error ? "toned bad" : "hint"} role="status">
        {next.error ?? (next.value && `Next: ${next.value.times.map(when).join("; ")}`)}
      </p>
      {kind === "plan" && (
        <Field
          label="Leave its changes on a branch"
          hint="Such as nightly/{date}. Without one, they wait for you to apply them."
        >
          <input class="mono" {...form.text("branch")} />
        </Field>
      )}
      {panel.may("plan.approve") && (
        <Tick {...form.tick("contained")}>Let it work unasked, in its sandbox</Tick>
      )}
      {schedule && <ScheduledWork schedule={schedule} />}
      {schedule && form.isTouched && <p class="hint">This form holds edits that are not saved.</p>}
      <Buttons>
        <Button class="primary" busy="schedule">
          Save
        </Button>
        {form.isTouched && (
          <Button
            class="quiet"
            onPress={() => panel.actIfConfirmed("schedule", DISCARD, async () => form.clear())}
          >
            Discard edits
          </Button>
        )}
        <Link to={{ view: "schedules" }}>All schedules</Link>
      </Buttons>
    </Form>
  );
}
