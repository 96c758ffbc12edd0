/** Asking for more, or going back: the form that makes a follow-up. */

import type { Plan, Step } from "pilotd-client";
import { Button, Buttons } from "../controls/buttons.js";
import { Field, Form, options, Tick } from "../controls/fields.js";
import { count } from "../format.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import { commentsToSend, placeOf, removeComment, setComments, written } from "./comments.js";

function formOf({ id }: Plan) {
  return new KeptForm(`follow-up ${id}`, { feedback: "", from_step: "", refresh: false });
}

export function goBackTo(plan: Plan, step: Step): void {
  formOf(plan).set({ from_step: step.id });
  panel.go({ plan: plan.id, tab: "changes" });
  panel.focus("#follow-up");
}

export function FollowUp({ plan }: { plan: Plan }) {
  const form = formOf(plan);
  const comments = written(plan);
  const submit = () =>
    panel.act(plan.id, async () => {
      const { feedback, from_step, refresh } = form.values;
      const made = await panel.pilot.plan.follow_up({
        plan_id: plan.id,
        feedback: feedback || null,
        comments: commentsToSend(plan),
        from_step: from_step || null,
        refresh,
      });
      form.clear();
      setComments(plan, []);
      panel.go({ plan: made.id });
    });
  const starts = plan.steps
    .filter(({ status }) => status === "completed")
    .map(({ id, title }) => ({ id, label: `Just after: ${title}` }));
  return (
    <Form class="follow-up" label="Follow up" onSubmit={submit}>
      <h2>Follow up</h2>
      {plan.copy && !comments.length && (
        <p class="hint">Choose a line's number to comment on it.</p>
      )}
      {comments.length > 0 && (
        <ul aria-label="Comments">
          {comments.map((comment) => (
            <li key={comment.id}>
              <code>{placeOf(comment)}</code> {comment.text}{" "}
              <Button class="link" onPress={() => removeComment(plan, comment)}>
                Delete
              </Button>
            </li>
          ))}
        </ul>
      )}
      <Field id="follow-up" label="What should happen next?">
        <textarea required={!comments.length} {...form.text("feedback")} />
      </Field>
      {plan.copy && (
        <>
          <Field
            label="Start from"
            hint={form.values.from_step ? "What the later steps did is taken back." : null}
          >
            <select {...form.text("from_step")}>
              {options([{ id: "", label: "The end of this plan" }, ...starts])}
            </select>
          </Field>
          <Tick {...form.tick("refresh")}>Bring in what I have changed since</Tick>
        </>
      )}
      <Buttons>
        <Button busy={plan.id}>
          Draft a follow-up{comments.length > 0 && ` with ${count(comments.length, "comment")}`}
        </Button>
      </Buttons>
    </Form>
  );
}
