/** A run's transcript, as Plain or Bubble. */

import type { Item, Run } from "pilotd-client";
import { keep, setting } from "./address.js";
import { button, segments } from "./controls.js";
import { h, type View } from "./dom.js";
import { groupView, itemView } from "./items.js";
import type { Panel } from "./panel.js";
import { WindowedList } from "./windowed_list.js";

/** An item, or the heading of the tool calls from `index` up to `end`. */
interface Row {
  index: number;
  end?: number;
  grouped?: boolean;
}

const layout = () => (setting("layout") === "bubble" ? "bubble" : "plain");
const listOf = (panel: Panel) => panel.memo("transcript", () => new WindowedList());
const scroller = () => document.getElementById("transcript");

export function layoutSwitch(panel: Panel): View {
  return segments("Layout", { plain: "Plain", bubble: "Bubble" }, layout(), (choice) => {
    keep("layout", choice);
    panel.redraw();
  });
}

export function transcript(panel: Panel, run: Run): View {
  const list = listOf(panel);
  const shown = scroller();
  if (shown?.dataset.run === run.id) list.noteScroll(shown);
  const jump = (to: "start" | "end") => {
    list.jump(scroller() as HTMLElement, to);
    panel.redraw();
  };
  const onkeydown = (event: KeyboardEvent) => {
    // The browser would glide towards an end whose place is only a guess.
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    jump(event.key === "Home" ? "start" : "end");
  };
  const onclick = (event: MouseEvent) => {
    // What a person unfolds stays under their eyes.
    const { scrollHeight, clientHeight } = event.currentTarget as Element;
    const unfolds = (event.target as Element).closest("[aria-expanded=false]");
    if (unfolds && scrollHeight > clientHeight) list.pinned = false;
  };
  return h(
    "div.transcript",
    {},
    h(
      "div.scroller",
      {
        id: "transcript",
        class: layout(),
        role: "region",
        "aria-label": "Transcript",
        "data-run": run.id,
        tabindex: 0,
        onscroll: panel.redraw,
        onkeydown,
        onclick,
      },
      h("div.rows", { opaque: true }),
    ),
    !list.pinned && button("Jump to the end", () => jump("end"), { class: "to-end" }),
  );
}

/** After the rest of the page, which decides how much room there is. */
export function drawTranscript(panel: Panel): void {
  const element = scroller();
  if (!element || !panel.run) return;
  const items = panel.store.items(panel.run.id);
  const itemOf = (row: Row) => items[row.index] as Item;
  const groupName = (index: number) => `group ${items[index]?.id}`;
  const rows: Row[] =
    layout() === "bubble"
      ? grouped(items, (index) => panel.isUnfolded(groupName(index)))
      : items.map((_, index) => ({ index }));
  const keys = rows.map((row) => (row.end ? groupName(row.index) : itemOf(row).id));
  listOf(panel).draw(element, keys, (at) => {
    const row = rows[at] as Row;
    return row.end
      ? groupView(panel, groupName(row.index), items.slice(row.index, row.end))
      : h("div", { class: row.grouped && "grouped" }, itemView(panel, itemOf(row)));
  });
}

/** A group's members are rows of their own, so that a huge group is windowed too. */
function grouped(items: readonly Item[], isOpen: (index: number) => boolean): Row[] {
  const joins = (item?: Item) =>
    item?.kind === "tool_call" || item?.kind === "permission" || Boolean(item?.parent_id);
  const rows: Row[] = [];
  for (let index = 0; index < items.length; ) {
    let [end, calls] = [index, 0];
    for (; joins(items[end]); end++) calls += Number(items[end]?.kind === "tool_call");
    end = Math.max(end, index + 1);
    if (calls > 1) rows.push({ index, end });
    if (calls < 2 || isOpen(index)) {
      for (let member = index; member < end; member++) {
        rows.push({ index: member, grouped: calls > 1 });
      }
    }
    index = end;
  }
  return rows;
}
