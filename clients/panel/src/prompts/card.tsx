import type { Pending } from "pilotd-client";
import type { ComponentChildren } from "preact";
import { dotted, when } from "../format.js";
import { panel } from "../panel.js";

/** The box around one thing that waits for a person. */
export function Card(props: { title: string; pending: Pending; children: ComponentChildren }) {
  const { deadline, plan_id, step_id, kind } = props.pending;
  const isSoon = deadline && Date.parse(deadline) - Date.now() < 86_400_000;
  const steps = kind === "failure" ? [] : (panel.store.plans.get(plan_id ?? "")?.steps ?? []);
  const step = steps.find(({ id }) => id === step_id);
  return (
    <section class="card" aria-label={props.title} tabIndex={-1}>
      <h2>
        {props.title}
        <span class="aside">{dotted(step?.title, isSoon && `until ${when(deadline)}`)}</span>
      </h2>
      {props.children}
    </section>
  );
}
