/** What a run or a plan needs from a person now, or why it failed. */

import type { Failure, Pending, Plan, Run } from "pilotd-client";
import { Button, Buttons } from "../controls/buttons.js";
import { classes, words } from "../format.js";
import { useJustChanged } from "../hooks.js";
import { isPlan, panel } from "../panel.js";
import { editsOf } from "../plan/edits.js";
import { linked } from "../text/links.js";
import { ApprovalCard } from "./approval.js";
import { Card } from "./card.js";
import { FailureCard } from "./failure.js";
import { PermissionCard } from "./permission.js";
import { QuestionCard } from "./question.js";
import { SignInCard } from "./sign_in.js";

export function Prompts({ work }: { work: Run | Plan }) {
  const { pending, error, status } = work;
  const isHeld = useJustChanged(pending.map(({ id }) => id).join());
  const failures = pending.filter(({ kind }) => kind === "failure");
  // A decision covers what is shown, and the editor shows something else.
  const plan = isPlan(work) && !editsOf(work) ? work : undefined;
  return (
    <div class={classes("prompts", isHeld && "held")} aria-live="polite">
      {error && status !== "cancelled" && !failures.length && <ErrorCard {...error} />}
      {pending.map((one) => (
        <Prompt key={one.id} pending={one} />
      ))}
      {plan && <ApprovalCard plan={plan} />}
      {plan && failures.length > 0 && <FailureCard plan={plan} failures={failures} />}
    </div>
  );
}

function Prompt({ pending }: { pending: Pending }) {
  switch (pending.kind) {
    case "permission":
      return <PermissionCard pending={pending} />;
    case "question":
      return <QuestionCard pending={pending} />;
    case "auth":
      return <SignInCard pending={pending} />;
    case "reconnect":
      return <ReconnectCard pending={pending} />;
    case "approval":
    case "failure":
      return null;
    default:
      return (
        <Card title="Waiting for you" pending={pending}>
          <p>{pending.message}</p>
        </Card>
      );
  }
}

function ReconnectCard({ pending }: { pending: Pending }) {
  const run = panel.store.runs.get(pending.run_id ?? "");
  return (
    <Card title="Disconnected" pending={pending}>
      <p>{pending.message}</p>
      {run && panel.allows(run, "connect") && (
        <Buttons>
          <Button
            class="primary"
            onPress={() => panel.act(pending.id, () => panel.pilot.run.connect({ run_id: run.id }))}
          >
            Reconnect
          </Button>
        </Buttons>
      )}
    </Card>
  );
}

function ErrorCard({ kind, message, hint }: Failure) {
  return (
    <section class="card bad" aria-label="Error" tabIndex={-1}>
      <h2>
        Error <span class="aside">{words(kind)}</span>
      </h2>
      <p>{linked(message)}</p>
      {hint && <p class="hint">{linked(hint)}</p>}
    </section>
  );
}
