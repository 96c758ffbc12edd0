/** One skill: reading it, correcting it, and offering it to profiles. */

import type { Params, Skill } from "pilotd-client";
import { Button, Buttons, Link } from "../controls/buttons.js";
import { Field, Form, Tick } from "../controls/fields.js";
import { Badge, Unread, Warnings } from "../controls/marks.js";
import { dotted, when } from "../format.js";
import { useRead } from "../hooks.js";
import { KeptForm } from "../kept.js";
import { discardingEdits, panel } from "../panel.js";
import { Verbatim } from "../text/code.js";
import { Markdown } from "../text/markdown.js";
import { SkillRunForm } from "./skill_run.js";

export type Place = Omit<Params<"skill.get">, "name">;

export function SkillPage({ name, place }: { name: string; place: Place }) {
  const {
    value: skill,
    error,
    again,
  } = useRead(() => panel.pilot.skill.get({ name, ...place }), place);
  return (
    <div class="page column" tabIndex={-1}>
      <p>
        <Link to={{ view: "skills", project: place.workspace }}>All skills</Link>
      </p>
      {!skill && <Unread error={error} />}
      {skill && (
        <>
          <div class="step-head">
            <h2>{skill.name}</h2>
            {!skill.verified && <Badge status="unverified" />}
          </div>
          <p class="hint">
            {dotted(skill.scope, skill.path, skill.modified_at && when(skill.modified_at))}{" "}
            {skill.run_id && <Link to={{ run: skill.run_id }}>The run that saved it</Link>}
          </p>
          <Warnings of={skill.warnings} />
          <Text skill={skill} workspace={place.workspace} onSaved={again} />
          {skill.scope === "library" && <Profiles skill={skill.name} />}
          {panel.may("run.start") && <SkillRunForm skill={skill} place={place} />}
        </>
      )}
    </div>
  );
}

function Text({
  skill,
  workspace,
  onSaved,
}: {
  skill: Skill;
  workspace?: string | null;
  onSaved(): void;
}) {
  const { pilot } = panel;
  const form = new KeptForm(`skill ${skill.path}`, {
    text: skill.text ?? "",
    version: skill.version,
  });
  const named = { name: skill.name, workspace, scope: skill.scope as "library" | "learned" };
  const saving = (call: () => Promise<unknown>) => () => call().finally(onSaved);
  const save = saving(async () => {
    await pilot.skill.save({ ...named, text: form.values.text, version: skill.version });
    form.clear();
  });
  if (form.isTouched) {
    const isOvertaken = form.values.version !== skill.version;
    const replacing = {
      title: "Replace the newer text?",
      text: "The skill has changed since you began.",
      verb: "Replace it",
    };
    const discarding = discardingEdits("The skill stays as it is.");
    const discard = async () => form.clear();
    return (
      <Form
        onSubmit={() =>
          isOvertaken ? panel.actIfConfirmed("skill", replacing, save) : panel.act("skill", save)
        }
      >
        <Field id="skill-text" label="SKILL.md">
          <textarea class="mono tall" required {...form.text("text")} />
        </Field>
        <Buttons>
          <Button class="primary">Save</Button>
          <Button
            class="quiet"
            onPress={() =>
              form.values.text === skill.text
                ? form.clear()
                : panel.actIfConfirmed("skill", discarding, discard)
            }
          >
            Discard edits
          </Button>
        </Buttons>
      </Form>
    );
  }
  const correct = () => {
    form.set(form.values);
    panel.focus("#skill-text");
  };
  const confirm = saving(() =>
    pilot.skill.save({ ...named, version: skill.version, verified: true }),
  );
  const remove = () =>
    panel.actIfConfirmed(
      "skill",
      {
        title: `Delete ${skill.name}?`,
        text: "pilotctl skill restore can bring it back.",
        verb: "Delete it",
      },
      async () => {
        await pilot.skill.delete(named);
        panel.go({ view: "skills", project: workspace }, true);
      },
    );
  return (
    <>
      <p>{skill.description}</p>
      <section class="skill-body" aria-label="Its text" tabIndex={0}>
        {/* Markdown could hide some of what a person is asked to confirm. */}
        {skill.verified ? (
          <Markdown text={skill.body ?? ""} />
        ) : (
          <Verbatim text={skill.body ?? ""} />
        )}
      </section>
      {skill.scope !== "server" && panel.may("skill.save") && (
        <Buttons>
          {!skill.verified && (
            <Button class="primary" onPress={() => panel.act("skill", confirm)}>
              Confirm, and offer it to agents
            </Button>
          )}
          <Button onPress={correct}>Correct</Button>
          <Button
            onPress={() =>
              panel.act(
                "skill",
                saving(() => pilot.skill.restore(named)),
              )
            }
          >
            Restore the version before
          </Button>
          <Button class="danger" onPress={remove}>
            Delete
          </Button>
        </Buttons>
      )}
    </>
  );
}

function Profiles({ skill }: { skill: string }) {
  const { pilot } = panel;
  const { value, again } = useRead(() => pilot.list("profile.list", {}));
  const offer = (name: string, wanted: boolean) =>
    panel.act(`profile ${name}`, async () => {
      const others = (await pilot.profile.get({ name })).skills.filter((one) => one !== skill);
      await pilot.profile
        .save({ name, skills: wanted ? [...others, skill] : others })
        .finally(again);
    });
  return (
    <fieldset class="part">
      <legend>Offered to the runs of</legend>
      <div class="ticks">
        {value?.items.map(({ name, skills, editable }) => (
          <Tick
            key={name}
            checked={skills.includes(skill)}
            disabled={!editable || !panel.may("profile.save")}
            onTick={(wanted) => offer(name, wanted)}
          >
            {name}
          </Tick>
        ))}
      </div>
      {value?.items.some(({ editable }) => !editable) && (
        <p class="hint">A profile from the config is changed there, with its key skills.</p>
      )}
    </fieldset>
  );
}
