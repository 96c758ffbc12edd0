/** Approving a plan, or sending it back. */

import type { Plan } from "pilotd-client";
import { useLayoutEffect } from "preact/hooks";
import { Button, Buttons } from "../controls/buttons.js";
import { Field, Form } from "../controls/fields.js";
import { IfAllowed, Warnings } from "../controls/marks.js";
import { count } from "../format.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import { beginEditing } from "../plan/edits.js";
import { Card } from "./card.js";

// By plan, the revision that is being read. Steps change in place, which a reader could miss.
const reading = new Map<string, number>();

export function ApprovalCard({ plan }: { plan: Plan }) {
  useLayoutEffect(() => () => void reading.delete(plan.id), []);
  const pending = plan.pending.find(({ kind }) => kind === "approval");
  if (!pending) {
    reading.delete(plan.id);
    return null;
  }
  if (!reading.has(plan.id)) reading.set(plan.id, plan.revision);
  const { route, pilot } = panel;
  const isChanged = reading.get(plan.id) !== plan.revision;
  // An approval covers what is shown, which must be every step.
  if (isChanged || route.tab) {
    const read = () => {
      reading.set(plan.id, plan.revision);
      panel.go({ plan: plan.id });
      document.querySelector(".page")?.scrollTo(0, 0);
      panel.focus(".page");
    };
    return (
      <Card title={isChanged ? "Changed" : "Approval"} pending={pending}>
        {isChanged && <p>The plan has been changed elsewhere since it was shown to you.</p>}
        <Buttons>
          <Button onPress={read}>Read revision {plan.revision}</Button>
        </Buttons>
      </Card>
    );
  }

  const seen = { plan_id: plan.id, revision: plan.revision };
  const form = new KeptForm(`revise ${plan.id}`, { feedback: "" });
  const decide = (call: () => Promise<Plan>) => async () =>
    panel.store.put({ plans: [await call()] });
  const approve = (autonomy?: "contained") =>
    panel.act(
      pending.id,
      decide(() => pilot.plan.approve({ ...seen, autonomy })),
    );
  const reject = () =>
    panel.actIfConfirmed(
      pending.id,
      {
        title: "Reject this plan?",
        text: "It ends, and cannot be approved later.",
        verb: "Reject it",
      },
      decide(() => pilot.plan.reject({ plan_id: plan.id })),
    );
  const revise = () =>
    panel.act(pending.id, async () => {
      await decide(() => pilot.plan.revise({ ...seen, ...form.values }))();
      form.clear();
    });
  const isRevising = panel.isUnfolded(pending.id, Boolean(form.values.feedback));
  const toggleRevising = () => {
    panel.setUnfolded(pending.id, !isRevising);
    if (!isRevising) panel.focus("#feedback");
  };
  const place = plan.isolation === "none" ? "" : "a private copy of ";
  return (
    <Card title="Approval" pending={pending}>
      <p>
        Revision {plan.revision} runs {count(plan.steps.length, "step")} in {place}
        <strong title={plan.workspace}>{panel.projectOf(plan)}</strong>.
      </p>
      <Warnings of={plan.warnings} />
      {isRevising && (
        <Form onSubmit={revise}>
          <Field id="feedback" label="What should the planner change?">
            <textarea required {...form.text("feedback")} />
          </Field>
          <Buttons>
            <Button class="primary">Ask the planner</Button>
          </Buttons>
        </Form>
      )}
      <div class="buttons answers">
        <IfAllowed method="plan.approve">
          {plan.can_contain && (
            <Button class="primary" busy={pending.id} onPress={() => approve("contained")}>
              Approve, and let it work in its sandbox
            </Button>
          )}
          <Button
            class={plan.can_contain ? undefined : "primary"}
            busy={pending.id}
            onPress={() => approve()}
          >
            Approve
          </Button>
        </IfAllowed>
        {panel.may("plan.edit") && <Button onPress={() => beginEditing(plan)}>Edit</Button>}
        {panel.may("plan.revise") && (
          <Button aria-expanded={isRevising} onPress={toggleRevising}>
            Revise
          </Button>
        )}
        {panel.may("plan.reject") && (
          <Button class="danger" onPress={reject}>
            Reject
          </Button>
        )}
      </div>
    </Card>
  );
}
