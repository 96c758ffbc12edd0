/** A form that is made from a description: a question's fields, or a skill's schema. */

import type { FormField } from "pilotd-client";
import { json } from "../format.js";
import { KeptForm, typed } from "../kept.js";
import { panel } from "../panel.js";
import { Field, options, Tick } from "./fields.js";

export type ValueForm = KeptForm<Record<string, string | string[]>>;

const YES_NO = [
  { id: "true", label: "Yes" },
  { id: "false", label: "No" },
];

export function valueForm(name: string, fields: FormField[]): ValueForm {
  const initial = fields.map((field) => {
    const given = field.default ?? undefined;
    if (field.type === "array") return [field.name, Array.isArray(given) ? given.map(String) : []];
    if (given === undefined) return [field.name, ""];
    return [field.name, field.type === "json" ? JSON.stringify(given, null, 2) : json(given)];
  });
  return new KeptForm(name, Object.fromEntries(initial));
}

/** Empty fields are left out. Throws if one that takes JSON holds something else. */
export function valuesOf(form: ValueForm, fields: FormField[]): Record<string, unknown> {
  const entries = fields.flatMap((field) => {
    const value = form.values[field.name] ?? "";
    if (!value.length && !(field.type === "array" && field.required)) return [];
    return [[field.name, typeof value === "string" ? converted(field, value) : value]];
  });
  return Object.fromEntries(entries);
}

function converted({ type, label, name }: FormField, text: string): unknown {
  if (type === "file") return panel.expanded(text);
  if (type === "integer" || type === "number") return Number(text);
  if (type !== "json" && type !== "boolean") return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${label || name} must be JSON: ${(error as Error).message}`);
  }
}

/** Besides the types that the daemon sends, a field can be a `file`, long `text`, or any `json`. */
export function ValueFields({ form, fields }: { form: ValueForm; fields: FormField[] }) {
  return fields.map((field) => <OneField key={field.name} {...{ form, field }} />);
}

function OneField({ form, field }: { form: ValueForm; field: FormField }) {
  const { name, type, required, description } = field;
  const label = field.label || name;
  if (type === "array") {
    const chosen = () => form.values[name] as string[];
    const choose = (id: string, wanted: boolean) =>
      form.set({ [name]: [...chosen().filter((one) => one !== id), ...(wanted ? [id] : [])] });
    return (
      <fieldset class="field">
        <legend>{label}</legend>
        {field.options.map(({ id, label }) => (
          <Tick key={id} checked={chosen().includes(id)} onTick={(wanted) => choose(id, wanted)}>
            {label}
          </Tick>
        ))}
        {description && <small>{description}</small>}
      </fieldset>
    );
  }
  const bound = {
    required,
    value: form.values[name] as string,
    onInput: (event: Event) => form.set({ [name]: typed(event) }),
  };
  const choices = type === "boolean" ? YES_NO : field.options;
  const control = () => {
    if (choices.length)
      return <select {...bound}>{options([{ id: "", label: "" }, ...choices])}</select>;
    if (type === "json") return <textarea class="mono" placeholder="JSON" {...bound} />;
    if (type === "text") return <textarea {...bound} />;
    if (type === "file") return <input class="mono" placeholder="The file's path" {...bound} />;
    if (type !== "integer" && type !== "number") return <input {...bound} />;
    const range = { min: field.minimum ?? undefined, max: field.maximum ?? undefined };
    return <input type="number" step={type === "integer" ? 1 : "any"} {...range} {...bound} />;
  };
  return (
    <Field label={label} hint={description}>
      {control()}
    </Field>
  );
}
