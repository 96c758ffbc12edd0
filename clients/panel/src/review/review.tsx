/** The changes of a plan or a chat: a tree of files, their diffs, and what to do with them. */

import type { Plan, Run, Step } from "pilotd-client";
import { options } from "../controls/fields.js";
import { Badge, Fold, Unread, Warnings } from "../controls/marks.js";
import { count } from "../format.js";
import { useRead } from "../hooks.js";
import { typed } from "../kept.js";
import { isPlan, NARROW, panel } from "../panel.js";
import { Decisions } from "./decisions.js";
import { FileDiff } from "./file_diff.js";
import { FileTree } from "./file_tree.js";
import { FollowUp } from "./follow_up.js";
import { type Patch, readPatch } from "./patch.js";

// Files are unfolded from the top, until their lines come to this many.
const LINES_UNFOLDED = 1500;

export function Review({ work }: { work: Run | Plan }) {
  const plan = isPlan(work) ? work : undefined;
  const changing =
    plan?.steps.filter(({ checkpoint }) => checkpoint && checkpoint.before !== checkpoint.after) ??
    [];
  const step = changing.find(({ id }) => id === panel.route.step);
  const hasDiff = Boolean(work.copy && work.actions.includes("diff"));
  const choices = [
    { id: "", label: "The whole plan" },
    ...changing.map(({ id, title }) => ({ id, label: `Step: ${title}` })),
  ];
  const choose = (event: Event) => panel.go({ plan: work.id, tab: "changes", step: typed(event) });
  return (
    <section class="page column review" aria-label="Changes" tabIndex={-1}>
      {hasDiff && changing.length > 0 && (
        <select aria-label="Changes of" value={step?.id ?? ""} onInput={choose}>
          {options(choices)}
        </select>
      )}
      {hasDiff ? (
        <Changes key={step?.id} work={work} step={step} />
      ) : (
        <p class="hint">There is no diff to show.</p>
      )}
      {plan && panel.allows(plan, "follow_up") && <FollowUp plan={plan} />}
    </section>
  );
}

function Changes({ work, step }: { work: Run | Plan; step?: Step }) {
  const checkpoints = isPlan(work)
    ? work.steps.map(({ checkpoint }) => checkpoint?.after)
    : work.status_seq;
  const reading = useRead(
    () => readPatch(work, step?.id),
    work.final,
    work.copy?.base,
    checkpoints,
  );
  const { value: patch, error } = reading;
  const tree = patch && <FileTree files={patch.files} />;
  return (
    <>
      <div class="step-head">
        <h2>{patch?.total_files ? `Changes in ${count(patch.total_files, "file")}` : "Changes"}</h2>
        {!["pending", "none"].includes(work.changes) && <Badge status={work.changes} />}
      </div>
      <Warnings of={[...new Set([...work.warnings, ...(patch?.warnings ?? [])])]} />
      {step ? (
        <p class="hint">Changes are applied for the whole plan.</p>
      ) : (
        <Decisions work={work} shown={reading} />
      )}
      {!patch && <Unread error={error} />}
      {patch && (
        <div class="review-body">
          {patch.files.length > 1 &&
            (NARROW.matches ? (
              <Fold name="tree" head="Files">
                {() => tree}
              </Fold>
            ) : (
              tree
            ))}
          <Files work={work} patch={patch} step={step} />
        </div>
      )}
    </>
  );
}

/** In a step's own view. */
export function StepDiff({ plan, step }: { plan: Plan; step: Step }) {
  const { value, error } = useRead(() => readPatch(plan, step.id), step.checkpoint);
  return value ? <Files work={plan} patch={value} step={step} /> : <Unread error={error} />;
}

function Files({ work, patch, step }: { work: Run | Plan; patch: Patch; step?: Step }) {
  const plan = isPlan(work) && panel.allows(work, "follow_up") ? work : undefined;
  let lines = 0;
  return (
    <div class="file-diffs">
      {patch.files.map((file, index) => {
        const size = (file.additions ?? 0) + (file.deletions ?? 0) + 10;
        const open = lines + size <= LINES_UNFOLDED;
        lines += open ? size : 0;
        return (
          <FileDiff key={file.path} {...{ file, index, open, plan }} isOfStep={Boolean(step)} />
        );
      })}
      {patch.total_files === 0 && <p class="hint">Nothing has changed.</p>}
      {patch.isCut && (
        <p class="hint">This is the start of the diff. For all of it: pilotctl diff {work.id}</p>
      )}
    </div>
  );
}
