/** What follows a plan's failures. They share one card, since they share one decision. */

import type { Params, Pending, Plan } from "pilotd-client";
import { Button, Link } from "../controls/buttons.js";
import { Field, Form, options } from "../controls/fields.js";
import { IfAllowed } from "../controls/marks.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import { beginEditing } from "../plan/edits.js";
import { coloured } from "../text/code.js";
import { Card } from "./card.js";

const LISTED = 20;
const ABORT = {
  title: "Abort this plan?",
  text: "It ends as failed. What its steps have changed is kept.",
  verb: "Abort it",
};

export function FailureCard({ plan, failures }: { plan: Plan; failures: Pending[] }) {
  const first = failures[0] as Pending;
  // A retry of a plan that has spent its budget needs a larger one.
  const limits = Object.entries(plan.budget).filter(([, most]) => most);
  const form = new KeptForm(`failure ${plan.id}`, {
    guidance: "",
    only: "",
    ...Object.fromEntries(limits.map(([name, most]) => [name, String(most)])),
  } as Record<string, string>);
  const stepOf = ({ step_id }: Pending) => plan.steps.find(({ id }) => id === step_id);
  const named = () =>
    failures.length === 1 ? first : failures.find(({ id }) => id === form.values.only);
  const call =
    (action: Params<"plan.resolve">["action"], refresh = false) =>
    async () => {
      const { values } = form;
      const budget = Object.fromEntries(limits.map(([name]) => [name, Number(values[name])]));
      await panel.pilot.plan.resolve({
        plan_id: plan.id,
        step_id: named()?.step_id,
        interaction_id: named()?.interaction_id,
        action,
        refresh,
        guidance: values.guidance || null,
        budget: limits.length ? budget : null,
      });
      form.clear();
    };
  const resolve = (...how: Parameters<typeof call>) => panel.act(plan.id, call(...how));
  const chosen = named();
  const canContinue = (chosen ? [chosen] : failures.slice(0, LISTED)).every(
    (one) => stepOf(one)?.can_continue,
  );
  const listed = failures.slice(0, LISTED);
  const choices = listed.map((one) => ({ id: one.id, label: stepOf(one)?.title ?? "" }));
  return (
    <Card title="Failure" pending={first}>
      <ul class="failures" tabIndex={0}>
        {listed.map((one) => (
          <Failed key={one.id} plan={plan} pending={one} isAlone={failures.length === 1} />
        ))}
        {failures.length > LISTED && <li class="hint">And {failures.length - LISTED} more.</li>}
      </ul>
      <Form onSubmit={() => resolve(canContinue ? "continue" : "retry")}>
        {panel.may("plan.resolve") && (
          <div class="fields">
            <Field label="Guidance, if any">
              <input {...form.text("guidance")} />
            </Field>
            {failures.length > 1 && (
              <Field label="For">
                <select {...form.text("only")} value={chosen?.id ?? ""}>
                  {options([{ id: "", label: `All ${failures.length} steps` }, ...choices])}
                </select>
              </Field>
            )}
            {limits.map(([name]) => (
              <Field key={name} label={`Budget: ${name}`}>
                <input type="number" step="any" required {...form.text(name)} />
              </Field>
            ))}
          </div>
        )}
        <div class="buttons answers">
          <IfAllowed method="plan.resolve">
            <Button class="primary">{canContinue ? "Continue" : "Retry"}</Button>
            {canContinue && <Button onPress={() => resolve("retry")}>Retry</Button>}
            {plan.copy && <Button onPress={() => resolve("retry", true)}>Refresh and retry</Button>}
            <Button onPress={() => resolve("adapt")}>Ask the planner</Button>
          </IfAllowed>
          {panel.may("plan.edit") && <Button onPress={() => beginEditing(plan)}>Edit</Button>}
          {panel.may("plan.resolve") && (
            <Button
              class="danger"
              onPress={() => panel.actIfConfirmed(plan.id, ABORT, call("abort"))}
            >
              Abort
            </Button>
          )}
        </div>
      </Form>
    </Card>
  );
}

function Failed({ plan, pending, isAlone }: { plan: Plan; pending: Pending; isAlone: boolean }) {
  const step = plan.steps.find(({ id }) => id === pending.step_id);
  const error = step?.error ?? plan.error;
  return (
    <li class={isAlone ? undefined : "one-line"}>
      {step && <Link to={{ plan: plan.id, step: step.id }}>{step.title}</Link>}
      {step && ": "}
      {coloured(pending.message)}
      {!step && pending.run_id && [" ", <Link to={{ run: pending.run_id }}>Transcript</Link>]}
      {isAlone && error?.hint && <p class="hint">{error.hint}</p>}
      {isAlone && error?.kind === "iteration_cap" && step?.summary && (
        <p>Handover: {step.summary}</p>
      )}
    </li>
  );
}
