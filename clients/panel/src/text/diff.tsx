/** Differences between texts. */

import { diffWordsWithSpace, type StructuredPatchHunk, structuredPatch } from "diff";
import { type Diff, revealed } from "pilotd-client";
import type { ComponentChild } from "preact";
import { useMemo } from "preact/hooks";
import { classes } from "../format.js";
import { highlightedLines, languageOf } from "./highlight.js";

const PATIENCE_MS = 200;
const KINDS: Record<string, string> = { "+": "added", "-": "removed", " ": "kept" };

export interface Line {
  kind: string;
  text: string;
  before?: number;
  after?: number;
  code: ComponentChild;
}

/** Each side of a hunk is highlighted whole, since a string or a comment can span lines. */
export function linesOf(path: string, hunks: StructuredPatchHunk[]): Line[] {
  // Carriage returns are shown only if some lines lack one, as after a change of line endings.
  const ends = hunks.flatMap(({ lines }) =>
    lines.filter((line, at) => !`${line[0]}${lines[at + 1]?.[0]}`.includes("\\")),
  );
  const returnSign = ends.every((line) => line.endsWith("\r")) ? "" : "␍";
  return hunks.flatMap(({ lines, oldStart, newStart }, index) => {
    const texts = lines.map((line) => revealed(line.replace(/\r$/, returnSign)));
    const side = (marks: string) => {
      const own = texts.filter((line) => marks.includes(line[0] ?? " "));
      return highlightedLines(own.map((line) => line.slice(1)).join("\n"), languageOf(path));
    };
    const [olds, news] = [side(" -"), side(" +")];
    let [old, now] = [0, 0];
    const drawn = texts.map((line): Line => {
      const [mark, text] = [line[0] ?? " ", line.slice(1)];
      const kind = KINDS[mark];
      if (!kind) return { kind: "hunk", text, code: text };
      const code = [<span class="sign">{mark}</span>, mark === "-" ? olds[old] : news[now]];
      const before = mark === "+" ? undefined : oldStart + old++;
      return { kind, text, code, before, after: mark === "-" ? undefined : newStart + now++ };
    });
    return index || newStart > 1 ? [{ kind: "hunk", text: "", code: "⋯" }, ...drawn] : drawn;
  });
}

/** A tool's change to a file. The texts may be only a part of it, so lines have no numbers. */
export function Replacement({ path, old_text, new_text }: Diff) {
  return useMemo(() => {
    const before = old_text ?? "";
    const { hunks } = structuredPatch("", "", before, new_text, "", "", {
      timeout: PATIENCE_MS,
    }) ?? {
      hunks: [wholly(before, new_text)],
    };
    const lines = linesOf(path, hunks).filter(({ kind, text }) => kind !== "hunk" || !text);
    return (
      <pre class="diff" tabIndex={0}>
        <span class="line hunk">{revealed(path)}</span>
        {lines.map(({ kind, code }) => (
          <span class={classes("line", kind)}>{code}</span>
        ))}
      </pre>
    );
  }, [path, old_text, new_text]);
}

/** One text that shows which words went and which came. */
export function ChangedWords({ before, after }: { before: string; after: string }) {
  const parts = useMemo(
    () => diffWordsWithSpace(revealed(before), revealed(after)),
    [before, after],
  );
  return (
    <p class="verbatim">
      {parts.map(({ added, removed, value }) =>
        added ? <ins>{value}</ins> : removed ? <del>{value}</del> : value,
      )}
    </p>
  );
}

function wholly(before: string, after: string): StructuredPatchHunk {
  const marked = (mark: string, text: string) =>
    (text ? text.split("\n") : []).map((line) => mark + line);
  const [olds, news] = [marked("-", before), marked("+", after)];
  const sizes = { oldLines: olds.length, newLines: news.length };
  return { oldStart: 1, newStart: 1, ...sizes, lines: [...olds, ...news] };
}
