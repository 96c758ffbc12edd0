/** The files of a run's workspace. */

import type { Run } from "pilotd-client";
import { type Child, h } from "./dom.js";
import { fold } from "./fold.js";
import { count } from "./format.js";
import type { Panel } from "./panel.js";
import { code } from "./prose.js";

const MOST_ENTRIES = 500;

export function fileBrowser(panel: Panel, run: Run, path: string): Child {
  const { value, error } = panel.read(`folder ${path}`, run.status_seq, () =>
    panel.pilot.list("run.files", { run_id: run.id, path }, MOST_ENTRIES),
  );
  if (!value?.items.length) return h("p.hint", {}, error ?? (value ? "Empty." : "Loading…"));
  return [
    value.items.map((entry) =>
      entry.kind === "folder"
        ? fold(panel, `path ${entry.path}`, `${entry.name}/`, () =>
            fileBrowser(panel, run, entry.path),
          )
        : fold(panel, `path ${entry.path}`, entry.name, () => fileView(panel, run, entry.path)),
    ),
    value.next_cursor && h("p.hint", {}, `These are the first ${value.items.length}.`),
  ];
}

export function fileView(panel: Panel, run: Run, path: string): Child {
  const { value, error } = panel.read(`file ${path}`, run.status_seq, () =>
    panel.pilot.run.read_file({ run_id: run.id, path }),
  );
  if (!value) return h("p.hint", {}, error ?? "Loading…");
  const size = count(value.size, "byte");
  if (value.encoding !== "utf-8") return h("p.hint", {}, `Not text: ${size}.`);
  return [
    code(value.content),
    value.next_offset !== null && h("p.hint", {}, `The start of ${size}.`),
  ];
}
