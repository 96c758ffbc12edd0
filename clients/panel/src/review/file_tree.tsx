/** The changed files, by folder. */

import { revealed } from "pilotd-client";
import { useMemo } from "preact/hooks";
import { Button } from "../controls/buttons.js";
import { classes } from "../format.js";
import { arrowsThrough } from "../keyboard.js";
import { panel } from "../panel.js";
import type { FilePatch } from "./patch.js";

const MARKS: Record<string, [string, string]> = { added: ["A", "good"], deleted: ["D", "bad"] };

interface Entry {
  file: FilePatch;
  index: number;
  /** The names that are left of its path. */
  names: string[];
}

export function FileTree({ files }: { files: FilePatch[] }) {
  return useMemo(
    () => (
      <nav class="file-tree" aria-label="Changed files" onKeyDown={arrowsThrough("button")}>
        {branch(files.map((file, index) => ({ file, index, names: file.path.split("/") })))}
      </nav>
    ),
    [files],
  );
}

function branch(entries: Entry[]) {
  const folders = new Map<string, Entry[]>();
  for (const entry of entries.filter(({ names }) => names.length > 1)) {
    const [name = "", ...names] = entry.names;
    if (!folders.has(name)) folders.set(name, []);
    folders.get(name)?.push({ ...entry, names });
  }
  return (
    <ul>
      {[...folders].map(([name, inside]) => (
        <li key={`${name}/`}>
          <span class="hint">{revealed(name)}/</span>
          {branch(inside)}
        </li>
      ))}
      {entries.filter(({ names }) => names.length === 1).map(leaf)}
    </ul>
  );
}

function leaf({ file, index, names: [name = ""] }: Entry) {
  const [mark, tone] = MARKS[file.status] ?? ["M", "wait"];
  const reveal = () => {
    panel.setUnfolded(`file ${file.path}`, true);
    panel.focus(`#file-${index} .fold-head`);
    requestAnimationFrame(() => document.getElementById(`file-${index}`)?.scrollIntoView());
  };
  return (
    <li key={name}>
      <Button class="quiet" title={`${file.path}: ${file.status}`} onPress={reveal}>
        <span class="one-line">{revealed(name)}</span>
        <span class={classes("toned", tone)} aria-hidden="true">
          {mark}
        </span>
      </Button>
    </li>
  );
}
