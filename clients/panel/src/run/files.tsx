/** The files of a run's workspace. */

import type { Run } from "pilotd-client";
import { Fold, Unread } from "../controls/marks.js";
import { count } from "../format.js";
import { useRead } from "../hooks.js";
import { panel } from "../panel.js";
import { Code } from "../text/code.js";
import { languageOf } from "../text/highlight.js";

const MOST_ENTRIES = 500;
const LARGEST_PICTURE = 4 << 20;

export function FileBrowser({ run, path }: { run: Run; path: string }) {
  const read = () => panel.pilot.list("run.files", { run_id: run.id, path }, MOST_ENTRIES);
  const { value, error } = useRead(read, run.status_seq);
  if (!value) return <Unread error={error} />;
  return (
    <>
      {value.items.map(({ kind, name, path }) => (
        <Fold key={path} name={`path ${path}`} head={kind === "folder" ? `${name}/` : name}>
          {() =>
            kind === "folder" ? <FileBrowser {...{ run, path }} /> : <FileView {...{ run, path }} />
          }
        </Fold>
      ))}
      {!value.items.length && <p class="hint">Empty.</p>}
      {value.next_cursor && <p class="hint">These are the first {value.items.length}.</p>}
    </>
  );
}

export function FileView({ run, path }: { run: Run; path: string }) {
  const read = () => panel.pilot.run.read_file({ run_id: run.id, path });
  const { value, error } = useRead(read, run.status_seq);
  if (!value) return <Unread error={error} />;
  const size = count(value.size, "byte");
  if (value.encoding !== "utf-8") return <p class="hint">Not text: {size}.</p>;
  return (
    <>
      <Code text={value.content} language={languageOf(path)} />
      {value.next_offset !== null && <p class="hint">The start of {size}.</p>}
    </>
  );
}

/** Its path stands for one that is too large, or cannot be read. */
export function Picture({ runId, path }: { runId: string; path: string }) {
  const { value } = useRead(() =>
    panel.pilot.run.read_file({ run_id: runId, path, length: LARGEST_PICTURE }),
  );
  if (value?.encoding !== "base64" || value.next_offset !== null)
    return <code class="attached">{path}</code>;
  const source = `data:image/${path.split(".").at(-1)};base64,${value.content}`;
  return <img class="picture" alt="Attached" src={source} onLoad={panel.redraw} />;
}
