/** What a revision changed from the last, and why. */

import { type Difference, type Revised, revealed } from "pilotd-client";
import { Facts } from "../controls/marks.js";
import { classes, words } from "../format.js";
import { Verbatim } from "../text/code.js";
import { ChangedWords } from "../text/diff.js";

const FIELD_WORDS: Record<string, string> = {
  depends_on: "dependencies",
  tool_hint: "tools",
  setup: "setup command",
  verify: "verify command",
};

export function RevisedNote(props: Revised & { revision: number }) {
  const { by, reason, failures, differences } = props;
  const more = props.total_differences - differences.length;
  return (
    <section class="callout wait revised" aria-label="What changed">
      <h2>
        Changed since revision {props.revision - 1}, by {by === "planner" ? "the planner" : by}
      </h2>
      <Facts
        of={{
          Failed: failures.length > 0 && <Verbatim text={failures.join("\n")} />,
          Why: reason && <Verbatim text={reason} />,
        }}
      />
      <ul>
        {differences.map((one) => (
          <DifferenceView key={`${one.step_id} ${one.field}`} {...one} />
        ))}
        {!differences.length && <li class="hint">No step has changed.</li>}
        {more > 0 && <li class="hint">And {more} more.</li>}
      </ul>
    </section>
  );
}

function DifferenceView({ title, field, before, after }: Difference) {
  const [verb, tone] = !before
    ? ["Added", "good"]
    : after
      ? ["Changed", "wait"]
      : ["Removed", "bad"];
  const [step, name] = [title && `“${revealed(title)}”`, FIELD_WORDS[field] ?? words(field)];
  return (
    <li>
      <strong class={classes("toned", tone)}>{verb}</strong>{" "}
      {field === "step" ? `the step ${step}` : `the ${name}${step ? ` of ${step}` : ""}`}
      {field !== "step" && <ChangedWords before={before ?? ""} after={after ?? ""} />}
    </li>
  );
}
