/** Editing a plan's steps. Saving makes a new revision, which needs approval. */

import type { Plan, StepInput } from "pilotd-client";
import { badge, button, field, form, iconButton, submitButton, typed } from "./controls.js";
import { h, type View } from "./dom.js";
import type { Panel } from "./panel.js";

interface Draft {
  /** The one that was edited, so that a later one is not overwritten unseen. */
  revision: number;
  setup: string;
  notes: string;
  steps: StepInput[];
}

export function editingOf(panel: Panel): { draft?: Draft } {
  return panel.memo("editing", () => ({}));
}

/** The revision that was first offered for approval, or that this person made. */
export function readingOf(panel: Panel): { revision?: number } {
  return panel.memo("reading", () => ({}));
}

export function beginEditing(panel: Panel, { revision, setup, notes, steps }: Plan): void {
  editingOf(panel).draft = {
    revision,
    setup: setup ?? "",
    notes: notes ?? "",
    steps: structuredClone(steps),
  };
  panel.focusNext = ".step-editor input";
  panel.redraw();
}

export function planEditor(panel: Panel, plan: Plan, draft: Draft): View {
  const close = () => {
    editingOf(panel).draft = undefined;
    panel.redraw();
  };
  const save = () =>
    panel.act(plan.id, async () => {
      const reading = readingOf(panel);
      const edited = await panel.pilot.plan.edit({ plan_id: plan.id, ...draft });
      reading.revision = edited.revision;
      panel.store.put({ plans: [edited] });
      close();
    });
  const add = () => {
    let number = draft.steps.length + 1;
    while (draft.steps.some((step) => step.id === `step${number}`)) number++;
    draft.steps.push({ id: `step${number}`, title: "" });
    panel.focusNext = ".step-editor:last-of-type input";
    panel.redraw();
  };
  const bound = (name: "setup" | "notes") => ({
    value: draft[name],
    oninput: (event: Event) => Object.assign(draft, { [name]: typed(event) }),
  });
  return form(
    { class: "editor", "aria-label": "Edit the plan" },
    save,
    draft.steps.map((step, index) => stepEditor(panel, draft, step, index)),
    field(
      "Setup",
      h("textarea.mono", bound("setup")),
      "A command that runs before the first step.",
    ),
    field("Notes", h("textarea", bound("notes")), "Every agent is told these."),
    h(
      "div.buttons",
      {},
      submitButton("Save"),
      button("Add a step", add),
      button("Discard edits", close, { class: "quiet" }),
    ),
  );
}

function stepEditor(panel: Panel, draft: Draft, step: StepInput, index: number): View {
  const { steps } = draft;
  const frame = { key: step.id, "aria-label": `Step ${index + 1}` };
  if (step.status === "completed") {
    return h(
      "fieldset.step-editor",
      frame,
      h("div.step-head", {}, h("h3", {}, step.title), badge(step.status)),
    );
  }
  const text = (
    label: string,
    name: "title" | "instruction" | "command" | "check" | "tool_hint",
    tag: string,
  ) => {
    const oninput = (event: Event) => {
      Object.assign(step, { [name]: typed(event) || (name === "title" ? "" : null) });
      panel.redraw();
    };
    return field(label, h(tag, { value: step[name] ?? "", required: name === "title", oninput }));
  };
  const move = (by: number) => () => {
    steps.splice(index + by, 0, ...steps.splice(index, 1));
    panel.redraw();
  };
  const dependOn = (one: StepInput, id: string, wanted: boolean) => {
    one.depends_on = [
      ...(one.depends_on ?? []).filter((other) => other !== id),
      ...(wanted ? [id] : []),
    ];
    panel.redraw();
  };
  const remove = () => {
    steps.splice(index, 1);
    for (const other of steps) dependOn(other, step.id, false);
    panel.redraw();
  };
  const dependency = (other: StepInput) => {
    const checked = step.depends_on?.includes(other.id) ?? false;
    const onchange = (event: Event) =>
      dependOn(step, other.id, (event.target as HTMLInputElement).checked);
    return h(
      "label.tick",
      { key: other.id },
      h("input", { type: "checkbox", checked, onchange }),
      other.title || other.id,
    );
  };
  return h(
    "fieldset.step-editor",
    frame,
    h(
      "div.step-head",
      {},
      h("h3", {}, `Step ${index + 1}`),
      iconButton("up", "Move up", move(-1), { disabled: index === 0 }),
      iconButton("down", "Move down", move(1), { disabled: index === steps.length - 1 }),
      iconButton("close", "Remove", remove),
    ),
    text("Title", "title", "input"),
    text("Instruction", "instruction", "textarea"),
    text("Command, in place of an agent", "command", "textarea.mono"),
    h(
      "div.fields",
      {},
      text("Check", "check", "textarea.mono"),
      text("Tools", "tool_hint", "input"),
    ),
    steps.length > 1 &&
      h(
        "div.ticks",
        { role: "group", "aria-label": "After" },
        h("span.hint", {}, "After"),
        steps.filter((other) => other !== step).map(dependency),
      ),
  );
}
