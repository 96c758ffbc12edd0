import type { Schedule } from "pilotd-client";
import { Facts } from "../controls/marks.js";
import { Command, namedValues, Verbatim } from "../text/code.js";

/** What a firing runs unasked. Whoever sets the schedule going approves all of this. */
export function ScheduledWork({ schedule: { plan, run } }: { schedule: Schedule }) {
  const command = (text?: string | null) => text && <Command text={text} />;
  const steps = plan?.steps?.map((step) => (
    <li key={step.id}>
      <strong>{step.title}</strong>
      {step.instruction && <Verbatim text={step.instruction} />}
      <Facts
        of={{
          Runs: command(step.command),
          Skill: step.skill,
          Input: namedValues(step.input),
          Check: command(step.check),
          Profile: step.profile,
        }}
      />
    </li>
  ));
  return (
    <Facts
      of={{
        Works: plan && (plan.isolation === "none" ? "In the folder itself" : "In a private copy"),
        Contained: (plan ?? run)?.autonomy && "Its agents work unasked, in their sandbox",
        Arguments: namedValues(plan?.arguments),
        Setup: command(plan?.setup),
        Steps: steps && <ol>{steps}</ol>,
        Verify: command(plan?.verify),
        "Delivers to": plan?.deliver?.to,
      }}
    />
  );
}
