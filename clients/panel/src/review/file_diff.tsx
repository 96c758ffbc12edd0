/** One file's diff, whose lines take comments. */

import { type Plan, revealed } from "pilotd-client";
import { useMemo } from "preact/hooks";
import { Button } from "../controls/buttons.js";
import { Fold } from "../controls/marks.js";
import { classes, count } from "../format.js";
import { arrowsThrough } from "../keyboard.js";
import { panel } from "../panel.js";
import { type Line, linesOf } from "../text/diff.js";
import { addComment, CommentBox, commentsOf, type LineComment } from "./comments.js";
import type { FilePatch } from "./patch.js";

const LINES_SHOWN = 2000;

interface Props {
  file: FilePatch;
  /** The plan that comments would follow up. */
  plan?: Plan;
  isOfStep: boolean;
}

export function FileDiff({ index, open, ...props }: Props & { index: number; open: boolean }) {
  const { path, status, additions, deletions } = props.file;
  const head = (
    <>
      <code>{revealed(path)}</code>
      <span class="aside">{status}</span>
      {additions !== null && <span class="tally toned good">+{additions}</span>}
      {deletions !== null && <span class="tally toned bad">−{deletions}</span>}
    </>
  );
  return (
    <div id={`file-${index}`} class="file-diff">
      <Fold name={`file ${path}`} head={head} open={open}>
        {() => <Lines {...props} />}
      </Fold>
    </div>
  );
}

function Lines({ file, plan, isOfStep }: Props) {
  const { path, hunks, note } = file;
  const lines = useMemo(() => linesOf(path, hunks ?? []), [file]);
  const whole = `whole ${path}`;
  const shown = panel.isUnfolded(whole) ? lines.length : Math.min(lines.length, LINES_SHOWN);
  const rows = useMemo(() => {
    const first = lines.findIndex(({ kind }) => kind !== "hunk");
    return lines.slice(0, shown).map((line, at) => {
      const comment = plan && (() => addComment(plan, placeOf(path, line, isOfStep)));
      return <Row key={at} line={line} comment={comment} isFirst={at === first} />;
    });
  }, [lines, shown, plan?.id]);
  const comments = plan ? commentsOf(plan).filter((one) => one.path === path) : [];
  const below = (line: Line) => {
    const id = comments.length && placeOf(path, line, isOfStep).id;
    const comment = comments.find((one) => one.id === id);
    return plan && comment && <CommentBox key={id} plan={plan} comment={comment} />;
  };
  return (
    <>
      {(note || !lines.length) && (
        <p class="hint">
          {note || (hunks ? "It is empty." : "It is past the part that is shown.")}
        </p>
      )}
      <fieldset aria-label="Lines" onKeyDown={arrowsThrough(".line-numbers")}>
        {rows.flatMap((row, at) => [row, below(lines[at] as Line)].filter(Boolean))}
      </fieldset>
      {shown < lines.length && (
        <Button class="quiet" onPress={() => panel.setUnfolded(whole, true)}>
          Show all {count(lines.length, "line")}
        </Button>
      )}
    </>
  );
}

/** Only the first line is a stop for Tab. The arrow keys lead to the others. */
function Row({ line, comment, isFirst }: { line: Line; comment?: () => void; isFirst: boolean }) {
  const { kind, before, after, code } = line;
  const numbers = [<span data-number={before} />, <span data-number={after} />];
  const label = after ? `Comment on line ${after}` : `Comment on removed line ${before}`;
  return (
    <div class={classes("diff-row", `is-${kind}`)}>
      {comment && kind !== "hunk" ? (
        <Button
          class="line-numbers"
          title={label}
          aria-label={label}
          tabIndex={isFirst ? 0 : -1}
          onPress={comment}
        >
          {numbers}
        </Button>
      ) : (
        <span class="numbers">{numbers}</span>
      )}
      <code class={kind}>{code}</code>
    </div>
  );
}

/** A comment's line is one of the file as the plan left it. Any other line is quoted. */
function placeOf(path: string, line: Line, isOfStep: boolean): Omit<LineComment, "text"> {
  const isCurrent = line.after !== undefined && !isOfStep;
  return {
    id: JSON.stringify([path, isOfStep && panel.route.step, line.before, line.after]),
    path,
    line: isCurrent ? line.after : undefined,
    quote: isCurrent ? undefined : line.text.trim(),
  };
}
