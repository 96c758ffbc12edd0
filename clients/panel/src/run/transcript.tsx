/** A run's transcript, as Plain or Bubble. */

import type { Item } from "pilotd-client";
import { render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, Segments } from "../controls/buttons.js";
import { classes } from "../format.js";
import { keep, kept } from "../kept.js";
import { panel } from "../panel.js";
import { GroupView, ItemView } from "./items.js";
import { WindowedList } from "./windowed_list.js";

/** An item, or the heading of the tool calls from `index` up to `end`. */
interface Row {
  index: number;
  end?: number;
  grouped?: boolean;
}

const layout = () => kept<"plain" | "bubble">("layout") ?? "plain";

export function LayoutSwitch() {
  return (
    <Segments
      label="Layout"
      choices={{ plain: "Plain", bubble: "Bubble" }}
      current={layout()}
      onChoose={(choice) => keep("layout", choice)}
    />
  );
}

export function Transcript({ runId }: { runId: string }) {
  const [list] = useState(() => new WindowedList());
  const scroller = useRef<HTMLElement>(null);
  if (scroller.current) list.noteScroll(scroller.current);
  // After the rest of the page, which decides how much room there is.
  useLayoutEffect(() => {
    if (scroller.current) drawRows(list, scroller.current, panel.store.items(runId));
  });
  useLayoutEffect(() => {
    const rows = scroller.current?.firstElementChild as Element;
    return () => queueMicrotask(() => render(null, rows));
  }, []);

  const jump = (to: "start" | "end") => {
    list.jump(scroller.current as HTMLElement, to);
    panel.redraw();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    // The browser would glide towards an end whose place is only a guess.
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    jump(event.key === "Home" ? "start" : "end");
  };
  const onClick = (event: MouseEvent) => {
    // What a person unfolds stays under their eyes.
    const { scrollHeight, clientHeight } = event.currentTarget as Element;
    const unfolds = (event.target as Element).closest("[aria-expanded=false]");
    if (unfolds && scrollHeight > clientHeight) list.pinned = false;
  };
  return (
    <div class="transcript">
      <section
        id="transcript"
        ref={scroller}
        class={classes("scroller", layout())}
        aria-label="Transcript"
        tabIndex={0}
        onScroll={panel.redraw}
        {...{ onKeyDown, onClick }}
      >
        <div class="rows" />
      </section>
      {!list.pinned && (
        <Button class="to-end" onPress={() => jump("end")}>
          Jump to the end
        </Button>
      )}
    </div>
  );
}

function drawRows(list: WindowedList, scroller: HTMLElement, items: readonly Item[]): void {
  const itemOf = (row: Row) => items[row.index] as Item;
  const groupName = (index: number) => `group ${items[index]?.id}`;
  const rows: Row[] =
    layout() === "bubble"
      ? grouped(items, (index) => panel.isUnfolded(groupName(index)))
      : items.map((_, index) => ({ index }));
  const keys = rows.map((row) => (row.end ? groupName(row.index) : itemOf(row).id));
  list.draw(scroller, keys, (at) => {
    const row = rows[at] as Row;
    return row.end ? (
      <GroupView name={groupName(row.index)} members={items.slice(row.index, row.end)} />
    ) : (
      <div class={classes(row.grouped && "grouped")}>
        <ItemView item={itemOf(row)} />
      </div>
    );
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
