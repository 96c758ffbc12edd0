/** Applying, branching, delivering or discarding changes. Each acts only on what was shown. */

import type { Delivery, Plan, Run } from "pilotd-client";
import { Button, Buttons } from "../controls/buttons.js";
import { Field, Form, options } from "../controls/fields.js";
import { Badge, IfAllowed } from "../controls/marks.js";
import { type Reading, useRead } from "../hooks.js";
import { KeptForm } from "../kept.js";
import { isPlan, panel } from "../panel.js";
import { linked } from "../text/links.js";
import { commentsOf } from "./comments.js";
import { type Patch, readPiece } from "./patch.js";

export function Decisions({ work, shown }: { work: Run | Plan; shown: Reading<Patch> }) {
  const { pilot, host } = panel;
  const { id, copy, actions } = work;
  const plan = isPlan(work) ? work : undefined;
  const form = new KeptForm(`apply ${id}`, { way: "", branch: "" });
  const { way } = form.values;
  const snapshot = shown.value?.snapshot;

  const apply = (branch?: string) =>
    panel.act(id, async () => {
      const now = await readPiece(work);
      const isWarned =
        !branch && now.warnings.some((text) => !shown.value?.warnings.includes(text));
      if (isWarned || now.snapshot !== snapshot) shown.again();
      if (isWarned) throw new Error("Nothing was applied. Read the new warning, then apply again.");
      if (plan) await pilot.plan.apply({ plan_id: id, branch, snapshot });
      else await pilot.run.apply({ run_id: id, branch, snapshot });
      form.clear();
    });
  const discard = () =>
    panel.actIfConfirmed(
      id,
      {
        title: work.changes === "applied" ? "Delete the kept copy?" : "Discard these changes?",
        text: "This cannot be undone. Your folder stays as it is.",
        verb: "Delete for good",
      },
      () => (plan ? pilot.plan.discard({ plan_id: id }) : pilot.run.discard({ run_id: id })),
    );
  const opener = (name: string, label: string) => (
    <Button
      aria-expanded={way === name}
      onPress={() => {
        form.set({ way: way === name ? "" : name });
        panel.focus("#branch");
      }}
    >
      {label}
    </Button>
  );
  const canApply = shown.value && actions.includes("apply");
  const hasComments = plan && commentsOf(plan).some(({ text }) => text.trim());
  return (
    <>
      {plan?.delivery ? (
        <DeliveryView {...plan.delivery} />
      ) : (
        copy?.branch && <p class="hint">On the branch {copy.branch}.</p>
      )}
      {!work.final && <p class="hint">These can be applied once the work has ended.</p>}
      <Buttons>
        {(canApply || actions.includes("discard")) && (
          <IfAllowed method="plan.apply">
            {canApply && (
              <Button class="primary" busy={id} onPress={() => apply()}>
                Apply to {panel.projectOf(work)}
              </Button>
            )}
            {canApply && copy?.repository && opener("branch", "As a branch")}
            {canApply && actions.includes("deliver") && opener("deliver", "Deliver")}
            {actions.includes("discard") && (
              <Button class="danger" onPress={discard}>
                Discard
              </Button>
            )}
          </IfAllowed>
        )}
        {plan && host.openDiff && (
          <Button onPress={() => host.openDiff?.(id)}>Open in the editor</Button>
        )}
        {hasComments && (
          <Button class="link" onPress={() => panel.focus("#follow-up")}>
            Send your comments
          </Button>
        )}
      </Buttons>
      {canApply && way === "branch" && (
        <Form onSubmit={() => apply(form.values.branch.trim())}>
          <Field id="branch" label="New branch">
            <input required pattern=".*\S.*" {...form.text("branch")} />
          </Field>
          <Buttons>
            <Button class="primary">Make the branch</Button>
          </Buttons>
        </Form>
      )}
      {canApply && plan && way === "deliver" && (
        <DeliverForm plan={plan} shown={shown} onDone={() => form.clear()} />
      )}
    </>
  );
}

function DeliverForm({
  plan,
  shown,
  onDone,
}: {
  plan: Plan;
  shown: Reading<Patch>;
  onDone(): void;
}) {
  const { value } = useRead(() => panel.pilot.daemon.status());
  const usual = plan.delivery ?? plan.deliver;
  const form = new KeptForm(`deliver ${plan.id}`, {
    branch: usual?.branch ?? "",
    to: usual?.to ?? "",
  });
  const deliver = () =>
    panel.act(plan.id, async () => {
      const { branch, to } = form.values;
      const given = {
        plan_id: plan.id,
        branch: branch.trim() || null,
        to,
        snapshot: shown.value?.snapshot,
      };
      await panel.pilot.plan.deliver(given).finally(shown.again);
      form.clear();
      onDone();
    });
  const places = (value?.deliveries ?? []).map((id) => ({ id, label: id }));
  return (
    <Form onSubmit={deliver}>
      <div class="fields">
        <Field id="branch" label="Branch" hint="It gets a commit for each step.">
          <input placeholder={`pilotd/${plan.id}`} {...form.text("branch")} />
        </Field>
        <Field
          label="To"
          hint={
            form.values.to ? "This pushes the branch, with any of your commits before it." : null
          }
        >
          <select {...form.text("to")}>
            {options([{ id: "", label: "Only my repository" }, ...places])}
          </select>
        </Field>
      </div>
      <Buttons>
        <Button class="primary">Deliver the branch</Button>
      </Buttons>
    </Form>
  );
}

function DeliveryView({ state, branch, address, error }: Delivery) {
  return (
    <div>
      <Badge status={state} /> On the branch {branch}. {address && linked(address)}
      {error && (
        <p class="toned bad">
          {error.message} {error.hint}
        </p>
      )}
    </div>
  );
}
