/** The library, what agents have learned in a project, and a Skill-Runner's skills. */

import type { Skill } from "pilotd-client";
import { useState } from "preact/hooks";
import { Button, Buttons, Link } from "../controls/buttons.js";
import { Field, Form, options, Tick } from "../controls/fields.js";
import { Badge, Fold, Unread, Warnings } from "../controls/marks.js";
import { count } from "../format.js";
import { useRead } from "../hooks.js";
import { KeptForm, typed } from "../kept.js";
import { panel } from "../panel.js";
import type { Route } from "../route.js";
import { SkillPage } from "./skill.js";

export function Skills() {
  const { skill, scope, project, profile } = panel.route;
  if (!skill) return <SkillLists />;
  const place = {
    scope: scope as "library" | "learned" | "server" | undefined,
    workspace: project,
    profile,
  };
  return <SkillPage name={skill} place={place} />;
}

function SkillLists() {
  const { pilot, route, projects } = panel;
  const project = route.project ?? (panel.usualFolder || undefined);
  const { value, error, again } = useRead(
    () => pilot.list("skill.list", { workspace: project }),
    project,
  );
  const servers = useRead(serverProfiles).value ?? [];
  const inScope = (scope: string) => value?.items.filter((skill) => skill.scope === scope);
  const folders = [...new Set([project ?? "", ...projects])].filter(Boolean);
  return (
    <div class="page column" tabIndex={-1}>
      {!value && <Unread error={error} />}
      <Warnings of={value?.problems.map(({ path, reason }) => `${path}: ${reason}`) ?? []} />
      {project && (
        <section class="part" aria-label="Learned">
          <div class="step-head">
            <h2>Learned</h2>
            <select
              aria-label="Project"
              value={project}
              onInput={(event) => panel.go({ view: "skills", project: typed(event) })}
            >
              {options(folders.map((id) => ({ id, label: panel.nameOf(id) })))}
            </select>
          </div>
          <SkillList
            skills={inScope("learned")}
            place={{ project }}
            none="No agent has saved a method in this project."
          />
        </section>
      )}
      <section class="part" aria-label="Library">
        <h2>Library</h2>
        <SkillList skills={inScope("library")} place={{}} none="The library is empty." />
        {panel.may("skill.import") && <ImportForm onDone={again} />}
      </section>
      {servers.map((profile) => (
        <Fold key={profile} name={`server ${profile}`} head={`On the Skill-Runner of ${profile}`}>
          {() => <ServerSkills profile={profile} />}
        </Fold>
      ))}
    </div>
  );
}

async function serverProfiles(): Promise<string[]> {
  const [profiles, backends] = await Promise.all([
    panel.pilot.list("profile.list", {}),
    panel.pilot.list("backend.list", {}),
  ]);
  const servers = backends.items.filter(({ url }) => url).map(({ id }) => id);
  return profiles.items.filter(({ backend }) => servers.includes(backend)).map(({ name }) => name);
}

function ServerSkills({ profile }: { profile: string }) {
  const { value, error } = useRead(() =>
    panel.pilot.list("skill.list", { scope: "server", profile }),
  );
  return value ? (
    <SkillList skills={value.items} place={{ profile }} none="It has none." />
  ) : (
    <Unread error={error} />
  );
}

function SkillList({ skills, place, none }: { skills?: Skill[]; place: Route; none: string }) {
  if (!skills?.length) return skills ? <p class="hint">{none}</p> : null;
  return (
    <ul class="listing">
      {skills.map(({ name, scope, description, verified }) => (
        <li key={name}>
          <Link to={{ view: "skills", skill: name, scope, ...place }} class="listed">
            <strong class="one-line">{name}</strong>
            {!verified && <Badge status="unverified" />}
            <span class="hint one-line second">{description}</span>
          </Link>
        </li>
      ))}
    </ul>
  );
}

function ImportForm({ onDone }: { onDone(): void }) {
  const form = new KeptForm("import", { path: "", replace: false });
  const [outcome, setOutcome] = useState("");
  const submit = () =>
    panel.act("import", async () => {
      const { path, replace } = form.values;
      const { items, problems } = await panel.pilot.skill.import({
        path: panel.expanded(path),
        replace,
      });
      const left = problems.map(({ path, reason }) => ` Left out ${path}: ${reason}`);
      setOutcome(`Imported ${count(items.length, "skill")}.${left.join("")}`);
      form.clear();
      onDone();
    });
  return (
    <Form label="Import" onSubmit={submit}>
      <Field
        label="Import from"
        hint="A skill's folder, a folder of them, or a zip, on the daemon's machine."
      >
        <input class="mono" required {...form.text("path")} />
      </Field>
      <Buttons>
        <Button busy="import">Import</Button>
        <Tick {...form.tick("replace")}>Replace skills of the same name</Tick>
      </Buttons>
      <p role="status">{outcome}</p>
    </Form>
  );
}
