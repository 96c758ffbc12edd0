/** Reading a diff from the daemon, and parting it by file. */

import { parsePatch, type StructuredPatchHunk } from "diff";
import type { ChangedFile, Plan, PlanDiff, Run, RunDiff } from "pilotd-client";
import { isPlan, panel } from "../panel.js";

const MOST_CHARS = 4 << 20;

export interface FilePatch extends ChangedFile {
  /** Missing for a file that is past the part that was read. */
  hunks?: StructuredPatchHunk[];
  /** What its lines do not show, such as a change of mode. */
  note?: string;
}

export type Patch = Pick<PlanDiff, "snapshot" | "warnings" | "total_files"> & {
  files: FilePatch[];
  isCut: boolean;
};

export function readPiece(work: Run | Plan, more: object = {}): Promise<PlanDiff | RunDiff> {
  const { plan, run } = panel.pilot;
  return isPlan(work)
    ? plan.diff({ plan_id: work.id, ...more })
    : run.diff({ run_id: work.id, ...more });
}

export async function readPatch(work: Run | Plan, step_id?: string): Promise<Patch> {
  const diff = await readPiece(work, { step_id });
  let { patch, next_offset: offset } = diff;
  while (offset !== null && patch.length < MOST_CHARS) {
    const piece = await readPiece(work, { step_id, offset, snapshot: diff.snapshot });
    [patch, offset] = [patch + piece.patch, piece.next_offset];
  }
  const parts = patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean);
  if (offset !== null) parts.pop();
  // A file that becomes a link, or the reverse, has two patches under one heading.
  const byHeading = new Map<string, string[]>();
  for (const part of parts) {
    const [heading = ""] = part.split("\n", 1);
    byHeading.set(heading, [...(byHeading.get(heading) ?? []), part]);
  }
  const texts = [...byHeading.values()];
  const files = diff.files.map((file, index) => ({ ...file, ...parsed(texts[index]) }));
  return { ...diff, files, isCut: offset !== null || diff.total_files > files.length };
}

function parsed(parts?: string[]): Pick<FilePatch, "hunks" | "note"> {
  if (!parts) return {};
  const cut = parts.map((part) => part.split(/(?<=\n)(?=@@ )/));
  const heads = cut.map(([head]) => head).join("");
  const hunks = cut.flatMap(([, ...rest]) =>
    (rest.length ? parsePatch(rest.join("")) : []).flatMap((one) => one.hunks),
  );
  const notes: [RegExp, string][] = [
    [/^Binary files/m, "It is not text."],
    [/^new (file )?mode 120000/m, "It is a symbolic link."],
    [/^new (file )?mode 100755/m, "It is executable."],
    [/^old mode 100755/m, "It is no longer executable."],
  ];
  const note = notes.flatMap(([sign, text]) => (sign.test(heads) ? text : [])).join(" ");
  return { hunks, note };
}
