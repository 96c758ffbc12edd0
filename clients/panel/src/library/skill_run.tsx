/** Running a skill, from a form made of its schemas. */

import type { FormField, Skill } from "pilotd-client";
import { Button, Buttons } from "../controls/buttons.js";
import { Form, ProfileField, Tick, WorkspaceField } from "../controls/fields.js";
import { ValueFields, valueForm, valuesOf } from "../controls/value_fields.js";
import { dotted, json } from "../format.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import type { Place } from "./skill.js";

interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  extensions?: string[];
  "x-input-source"?: string;
}

// A skill without schemas takes any input.
const ANY_INPUT: Schema = {
  properties: {
    request: { title: "What to do", type: "string", "x-input-source": "inline" },
    file: { title: "A file, if any" },
  },
};

export function SkillRunForm({ skill, place }: { skill: Skill; place: Place }) {
  const schemas = (skill.schemas ?? {}) as Record<string, Schema | undefined>;
  const inputFields = fieldsOf(schemas.input ?? (schemas.output ? {} : ANY_INPUT), true);
  const parameterFields = fieldsOf(schemas.parameter ?? {}, false);
  const name = `${skill.scope} ${skill.name}`;
  const inputs = valueForm(`input ${name}`, inputFields);
  const parameters = valueForm(`parameters ${name}`, parameterFields);
  const form = new KeptForm(`run ${name}`, {
    workspace: place.workspace ?? "",
    profile: place.profile ?? "",
    interactive: false,
  });
  const start = () =>
    panel.act("run skill", async () => {
      const { workspace, profile, interactive } = form.values;
      const { id } = await panel.pilot.run.start({
        skill: skill.name,
        scope: place.scope,
        input: valuesOf(inputs, inputFields),
        parameters: valuesOf(parameters, parameterFields),
        workspace: panel.expanded(workspace) || null,
        profile: profile || null,
        interactive,
      });
      panel.go({ run: id });
    });
  return (
    <Form class="part" label="Run it" onSubmit={start}>
      <h2>Run it</h2>
      <ValueFields form={inputs} fields={inputFields} />
      <ValueFields form={parameters} fields={parameterFields} />
      <WorkspaceField
        hint="Without one, the run gets a folder of its own."
        {...form.text("workspace")}
      />
      <ProfileField {...form.text("profile")} />
      {skill.modes?.length === 2 && (
        <Tick {...form.tick("interactive")}>It may ask me questions</Tick>
      )}
      <Buttons>
        <Button class="primary" busy="run skill">
          Run
        </Button>
      </Buttons>
    </Form>
  );
}

function fieldsOf({ properties = {}, required = [] }: Schema, areFiles: boolean): FormField[] {
  return Object.entries(properties).map(([name, schema]) => {
    const isFile = areFiles && schema["x-input-source"] !== "inline";
    const type = isFile ? "file" : typeOf(schema);
    const values = (type === "array" ? schema.items : schema)?.enum ?? [];
    // A file's default is a path inside the skill, which only the daemon can fill in.
    const usual = isFile ? null : schema.default;
    return {
      name,
      label: schema.title ?? name,
      description: dotted(schema.description, schema.extensions?.join(", ")),
      type,
      required: required.includes(name) && schema.default === undefined,
      options: values.map((value) => ({
        id: type === "json" ? JSON.stringify(value) : json(value),
        label: json(value),
      })),
      minimum: schema.minimum ?? null,
      maximum: schema.maximum ?? null,
      default: usual,
    };
  });
}

function typeOf(schema: Schema): string {
  const [type, ...others] = [schema.type ?? []].flat().filter((one) => one !== "null");
  const areWords = (values?: unknown[]) => values?.every((value) => typeof value === "string");
  if (others.length) return "json";
  if (type === "array" && areWords(schema.items?.enum)) return "array";
  if (type === "string" || areWords(schema.enum)) return "text";
  return type && ["integer", "number", "boolean"].includes(type) ? type : "json";
}
