/** Text that is shown as it is. */

import Anser from "anser";
import { revealed } from "pilotd-client";
import { useMemo } from "preact/hooks";
import { classes, json } from "../format.js";
import { highlightedLines } from "./highlight.js";

export function Code({ text, language = "" }: { text: string; language?: string }) {
  return useMemo(
    () => (
      <pre tabIndex={0}>
        {highlightedLines(text, language).map((line, index) => [index > 0 && "\n", line])}
      </pre>
    ),
    [text, language],
  );
}

/** What a program printed, with its colours. */
export function Output({ text }: { text: string }) {
  return useMemo(() => <pre tabIndex={0}>{coloured(text)}</pre>, [text]);
}

export function coloured(text: string) {
  // A progress bar goes back to the start of its line, and only its last state is wanted.
  const settled = text
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean))
    .join("\n");
  const pieces = Anser.ansiToJson(settled, { use_classes: true, remove_empty: true });
  return pieces.map(({ content, fg, decorations }) => {
    const look = classes(fg?.replace("bright-", ""), decorations.includes("bold") && "ansi-bold");
    return look ? <span class={look}>{content}</span> : content;
  });
}

export function Command({ text }: { text: string }) {
  return <code class="command">{revealed(text)}</code>;
}

/** For `Facts`, which leaves the row out if there are none. */
export function namedValues(values: object = {}) {
  return Object.keys(values).length > 0 && <Command text={json(values)} />;
}

/** For what a person has written or is to approve. Markdown would drop some of it. */
export function Verbatim({ text }: { text: string }) {
  return <p class="verbatim">{revealed(text.replaceAll("\r\n", "\n"))}</p>;
}
