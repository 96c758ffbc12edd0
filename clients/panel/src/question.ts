/** A question, with its quick replies or its form. */

import type { FormField, Params, Pending, Run } from "pilotd-client";
import { card } from "./card.js";
import { button, field, form, options, submitButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { dotted } from "./format.js";
import type { Panel } from "./panel.js";
import { prose } from "./prose.js";

const YES_NO = [
  { id: "true", label: "Yes" },
  { id: "false", label: "No" },
];

/** A chat that only awaits its next message asks nothing. */
export function asksSomething(run: Run, { kind, options, fields, files }: Pending): boolean {
  return (
    kind === "question" && Boolean(run.question || options.length + fields.length + files.length)
  );
}

export function questionCard(panel: Panel, pending: Pending): Child {
  const { options: quick, fields, files, interaction_id } = pending;
  if (panel.run && !asksSomething(panel.run, pending)) return null;
  const reply = (answer: Partial<Params<"run.reply">>) =>
    panel.act(pending.id, () =>
      panel.pilot.run.reply({ run_id: pending.run_id ?? "", interaction_id, ...answer }),
    );
  const submit = (values: FormData) => {
    const filled = (name: string) => values.getAll(name).map(String).filter(Boolean);
    const entries = fields.flatMap(({ name, type }) => {
      const given = filled(`field ${name}`);
      return given.length ? [[name, type === "array" ? given : given[0]]] : [];
    });
    const answer = fields.length
      ? { fields: Object.fromEntries(entries) }
      : { text: filled("text")[0] };
    reply({ ...answer, files: filled("file") });
  };
  const needsText = !fields.length && (files.length > 0 || !(panel.run || quick.length));
  const needsForm = needsText || fields.length > (quick.length ? 1 : 0);
  const decline =
    fields.length > 0 && button("Decline", () => reply({ decline: true }), { class: "quiet" });
  const quickReplies = quick.map(({ id, label }) =>
    button(label, () => reply({ option_id: id }), { key: id }),
  );
  return card(
    "Question",
    pending,
    prose(pending.message),
    quick.length > 0 && h("div.buttons", {}, quickReplies, !needsForm && decline),
    needsForm &&
      form(
        {},
        submit,
        fields.map(input),
        needsText && field("Answer", h("input", { name: "text" })),
        files.map(({ name, required, hint, accept }) =>
          field(
            name,
            h("input", { name: "file", required, placeholder: "An absolute path" }),
            dotted(hint, accept),
          ),
        ),
        h("div.buttons", {}, submitButton("Answer"), decline),
      ),
  );
}

function input(asked: FormField): View {
  const { type, required, minimum: min, maximum: max } = asked;
  const name = `field ${asked.name}`;
  const choices = type === "boolean" ? YES_NO : asked.options;
  const multiple = type === "array";
  const numeric = type === "integer" || type === "number";
  const number = numeric && { type: "number", min, max, step: type === "integer" ? 1 : "any" };
  const control = choices.length
    ? h("select", { name, required, multiple }, !multiple && h("option"), options(choices))
    : h("input", { name, required, ...number });
  return field(asked.label || asked.name, control, asked.description);
}
