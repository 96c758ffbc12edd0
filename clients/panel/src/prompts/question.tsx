/** A question, with its quick replies or its form. */

import { asksSomething, type Params, type Pending } from "pilotd-client";
import { Button, Buttons } from "../controls/buttons.js";
import { Field, Form } from "../controls/fields.js";
import { IfAllowed } from "../controls/marks.js";
import { ValueFields, valueForm, valuesOf } from "../controls/value_fields.js";
import { dotted } from "../format.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import { Markdown } from "../text/markdown.js";
import { Card } from "./card.js";

export function QuestionCard({ pending }: { pending: Pending }) {
  const { id, fields, files, interaction_id } = pending;
  if (panel.run && !asksSomething(panel.run, pending)) return null;
  const form = valueForm(`fields ${id}`, fields);
  const rest = new KeptForm<Record<string, string>>(`answer ${id}`, {});
  const bound = (name: string) => ({ ...rest.text(name), value: rest.values[name] ?? "" });
  const reply = (answer: () => Partial<Params<"run.reply">>) =>
    panel.act(id, async () => {
      await panel.pilot.run.reply({ run_id: pending.run_id ?? "", interaction_id, ...answer() });
      form.clear();
      rest.clear();
    });
  const submit = () =>
    reply(() => ({
      ...(fields.length ? { fields: valuesOf(form, fields) } : { text: rest.values.text || null }),
      files: files.map((_, index) => panel.expanded(rest.values[index] ?? "")).filter(Boolean),
    }));
  // Several can be chosen from a list, so the first click must not answer it.
  const quick = fields[0]?.type === "array" ? [] : pending.options;
  const needsText = !fields.length && (files.length > 0 || !(panel.run || quick.length));
  const needsForm = needsText || fields.length > (quick.length ? 1 : 0);
  const decline = fields.length > 0 && (
    <Button class="quiet" onPress={() => reply(() => ({ decline: true }))}>
      Decline
    </Button>
  );
  return (
    <Card title="Question" pending={pending}>
      <Markdown text={pending.message} />
      <IfAllowed method="run.reply">
        {quick.length > 0 && (
          <Buttons>
            {quick.map(({ id, label }) => (
              <Button
                key={id}
                class={id === String(fields[0]?.default) ? "primary" : undefined}
                onPress={() => reply(() => ({ option_id: id }))}
              >
                {label}
              </Button>
            ))}
            {!needsForm && decline}
          </Buttons>
        )}
        {needsForm && (
          <Form onSubmit={submit}>
            <ValueFields {...{ form, fields }} />
            {needsText && (
              <Field label="Answer">
                <input {...bound("text")} />
              </Field>
            )}
            {files.map(({ name, required, hint, accept }, index) => (
              <Field key={name} label={name} hint={dotted(hint, accept)}>
                <input
                  class="mono"
                  placeholder="The file's path"
                  required={required}
                  {...bound(`${index}`)}
                />
              </Field>
            ))}
            <div class="buttons answers">
              <Button class="primary">Answer</Button>
              {decline}
            </div>
          </Form>
        )}
      </IfAllowed>
    </Card>
  );
}
