/** Editing a plan's steps. Saving makes a new revision, which needs approval. */

import type { Plan, StepInput } from "pilotd-client";
import { Button, IconButton } from "../controls/buttons.js";
import { Field, Form, Tick } from "../controls/fields.js";
import { Badge, Fold } from "../controls/marks.js";
import { typed } from "../kept.js";
import { discardingEdits, panel } from "../panel.js";
import {
  type Edits,
  edit,
  editsOf,
  endEditing,
  hasChanged,
  historyOf,
  removeStep,
  travel,
} from "./edits.js";
import { RevisedNote } from "./revised.js";

// With more steps, each one's list of the others is folded.
const FEW_STEPS = 8;
const DISCARD = discardingEdits("The plan stays as it is.");

export function PlanEditor({ plan }: { plan: Plan }) {
  const edits = editsOf(plan) as Edits;
  const { earlier, undone } = historyOf(plan);
  const [canSave, isOvertaken] = [panel.allows(plan, "edit"), edits.revision !== plan.revision];
  const submit = async () => {
    const { steps, ...settings } = editsOf(plan) as Edits;
    const given = { ...settings, plan_id: plan.id, revision: plan.revision, steps };
    panel.store.put({ plans: [await panel.pilot.plan.edit(given)] });
    endEditing(plan);
  };
  const replacing = {
    title: `Replace revision ${plan.revision}?`,
    text: `You edited revision ${edits.revision}. What has been changed since then will be lost.`,
    verb: "Replace it",
  };
  const save = () => {
    if (!canSave) return;
    if (isOvertaken) panel.actIfConfirmed(plan.id, replacing, submit);
    else panel.act(plan.id, submit);
  };
  const discard = () =>
    hasChanged(plan)
      ? panel.actIfConfirmed(plan.id, DISCARD, async () => endEditing(plan))
      : endEditing(plan);
  const add = () => {
    edit(plan, ({ steps }) => {
      let number = steps.length + 1;
      while ([...steps, ...plan.steps].some((step) => step.id === `step${number}`)) number++;
      steps.push({ id: `step${number}`, title: "" });
    });
    panel.focus(".step-editors > :last-child input");
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    travel(plan, event.shiftKey ? "redo" : "undo");
  };
  const bound = (name: "setup" | "verify" | "notes") => ({
    value: edits[name],
    onInput: (event: Event) =>
      edit(plan, (edits) => Object.assign(edits, { [name]: typed(event) }), name),
  });
  return (
    <Form class="page column editor" label="Edit the plan" onSubmit={save} onKeyDown={onKeyDown}>
      {!canSave && (
        <p class="callout bad" role="alert">
          This plan cannot be edited now. Your edits are kept until you discard them.
        </p>
      )}
      {isOvertaken && (
        <p class="callout wait" role="alert">
          Revision {plan.revision} was made while you edited revision {edits.revision}. Your edits
          are kept.
        </p>
      )}
      {isOvertaken && plan.revised && <RevisedNote revision={plan.revision} {...plan.revised} />}
      <div class="step-editors">
        {edits.steps.map((step, index) => (
          <StepEditor key={step.id} {...{ plan, step, index }} steps={edits.steps} />
        ))}
      </div>
      <div class="fields">
        <Field label="Setup" hint="A command that runs before the first step.">
          <textarea class="mono" {...bound("setup")} />
        </Field>
        <Field label="Verify" hint="A command that must pass after the last.">
          <textarea class="mono" {...bound("verify")} />
        </Field>
      </div>
      <Field label="Notes" hint="Every agent is told these.">
        <textarea {...bound("notes")} />
      </Field>
      <div class="buttons">
        <Button class="primary" busy={plan.id} disabled={!canSave}>
          Save
        </Button>
        <Button onPress={add}>Add a step</Button>
        <Button repeats disabled={!earlier.length} onPress={() => travel(plan, "undo")}>
          Undo
        </Button>
        <Button repeats disabled={!undone.length} onPress={() => travel(plan, "redo")}>
          Redo
        </Button>
        <Button class="quiet" onPress={discard}>
          Discard edits
        </Button>
      </div>
    </Form>
  );
}

function StepEditor(props: { plan: Plan; steps: StepInput[]; step: StepInput; index: number }) {
  const { plan, steps, step, index } = props;
  const label = `Step ${index + 1}`;
  if (step.status === "completed") {
    return (
      <fieldset class="step-editor" aria-label={label}>
        <div class="step-head">
          <h3>{step.title}</h3>
          <Badge status={step.status} />
        </div>
      </fieldset>
    );
  }
  const change = (changes: (own: StepInput) => Partial<StepInput>, field?: string) =>
    edit(
      plan,
      ({ steps }) => {
        for (const own of steps) if (own.id === step.id) Object.assign(own, changes(own));
      },
      field,
    );
  const bound = (name: "title" | "instruction" | "command" | "check" | "tool_hint") => ({
    value: step[name] ?? "",
    onInput: (event: Event) =>
      change(
        () => ({ [name]: typed(event) || (name === "title" ? "" : null) }),
        `${step.id} ${name}`,
      ),
  });
  const move = (by: number) =>
    edit(plan, ({ steps }) => steps.splice(index + by, 0, ...steps.splice(index, 1)));
  const dependOn = (id: string, wanted: boolean) =>
    change(({ depends_on = [] }) => ({
      depends_on: [...depends_on.filter((one) => one !== id), ...(wanted ? [id] : [])],
    }));
  const others = steps.filter((other) => other !== step);
  const isAfter = (other: StepInput) => step.depends_on?.includes(other.id) ?? false;
  const ticks = () => (
    <fieldset class="ticks" aria-label="After">
      {steps.length <= FEW_STEPS && <span class="hint">After</span>}
      {others.map((other) => (
        <Tick
          key={other.id}
          checked={isAfter(other)}
          onTick={(wanted) => dependOn(other.id, wanted)}
        >
          {other.title || other.id}
        </Tick>
      ))}
    </fieldset>
  );
  const remove = () => {
    edit(plan, (edits) => removeStep(edits, step.id));
    panel.focus(
      `.step-editors > :nth-child(${Math.min(index + 1, others.length)}) input, .editor input`,
    );
  };
  const after =
    others
      .filter(isAfter)
      .map(({ title }) => title)
      .join(", ") || "nothing";
  return (
    <fieldset class="step-editor" aria-label={label}>
      <div class="step-head">
        <h3>{label}</h3>
        <IconButton icon="up" label="Move up" disabled={index === 0} onPress={() => move(-1)} />
        <IconButton
          icon="down"
          label="Move down"
          disabled={index === steps.length - 1}
          onPress={() => move(1)}
        />
        <IconButton icon="close" label="Remove" onPress={remove} />
      </div>
      <Field label="Title">
        <input required {...bound("title")} />
      </Field>
      <Field label="Instruction">
        <textarea {...bound("instruction")} />
      </Field>
      <Field label="Command, in place of an agent">
        <textarea class="mono" {...bound("command")} />
      </Field>
      <div class="fields">
        <Field label="Check">
          <textarea class="mono" {...bound("check")} />
        </Field>
        <Field label="Tools">
          <input {...bound("tool_hint")} />
        </Field>
      </div>
      {steps.length > FEW_STEPS ? (
        <Fold name={`after ${step.id}`} head={["After", <span class="aside">{after}</span>]}>
          {ticks}
        </Fold>
      ) : (
        others.length > 0 && ticks()
      )}
    </fieldset>
  );
}
