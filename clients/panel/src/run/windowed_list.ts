/** A list of any length, of which only the rows near the viewport are in the page. */

import { type ComponentChild, h, render } from "preact";

const GUESSED_HEIGHT = 36;
const MARGIN = 400;
const AT_END = 6;

export class WindowedList {
  /** It stays at the end as rows come, until a person scrolls up. */
  pinned = true;
  private readonly heights = new Map<string, number>();
  private lastTop = 0;

  jump(scroller: HTMLElement, to: "start" | "end"): void {
    this.pinned = to === "end";
    scroller.scrollTop = this.pinned ? scroller.scrollHeight : 0;
    this.lastTop = scroller.scrollTop;
  }

  /** Call it before the page changes, since that can move the scroll position too. */
  noteScroll({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void {
    if (scrollTop === this.lastTop) return;
    if (scrollHeight - clientHeight - scrollTop <= AT_END) this.pinned = true;
    else if (scrollTop < this.lastTop) this.pinned = false;
    this.lastTop = scrollTop;
  }

  draw(scroller: HTMLElement, keys: string[], row: (index: number) => ComponentChild): void {
    this.noteScroll(scroller);
    // Measuring can show that more rows fit than was guessed.
    for (let pass = 0; pass < 3 && this.place(scroller, keys, row); pass++);
    this.lastTop = scroller.scrollTop;
  }

  /** Returns whether any row turned out to have another height. */
  private place(
    scroller: HTMLElement,
    keys: string[],
    row: (index: number) => ComponentChild,
  ): boolean {
    const tops = new Float64Array(keys.length + 1);
    const top = (index: number) => tops[index] ?? 0;
    keys.forEach((key, index) => {
      tops[index + 1] = top(index) + (this.heights.get(key) ?? GUESSED_HEIGHT);
    });
    const total = top(keys.length);
    const { clientHeight, scrollTop } = scroller;
    const from = this.pinned ? total - clientHeight : scrollTop;
    const rowAt = (y: number) =>
      Math.max(
        0,
        tops.findLastIndex((start) => start <= y),
      );
    const [first, anchor] = [rowAt(from - MARGIN), rowAt(from)];
    const end = Math.min(keys.length, rowAt(from + clientHeight + MARGIN) + 1);

    const rows = scroller.firstElementChild as HTMLElement;
    const views = keys
      .slice(first, end)
      .map((key, n) => h("div", { key, class: "row" }, row(first + n)));
    render(views, rows);
    rows.style.paddingTop = `${top(first)}px`;
    rows.style.paddingBottom = `${total - top(end)}px`;

    let [changed, shift] = [false, 0];
    [...rows.children].forEach((element, n) => {
      const index = first + n;
      const { height } = element.getBoundingClientRect();
      const error = height - (top(index + 1) - top(index));
      this.heights.set(keys[index] ?? "", height);
      changed ||= Math.abs(error) > 0.5;
      if (index < anchor) shift += error;
    });
    // What a person is reading stays where it is when rows above it are measured.
    if (this.pinned) scroller.scrollTop = scroller.scrollHeight;
    else if (Math.abs(shift) > 0.5) scroller.scrollTop = scrollTop + shift;
    return changed;
  }
}
