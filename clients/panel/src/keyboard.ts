/** Shortcuts, and where the focus goes. */

import { NARROW, panel } from "./panel.js";

const TARGETS: Record<string, string> = {
  p: ".prompts .card, .prompts, .need a",
  r: "#reply, #goal",
  t: "#transcript, .page",
};

export const SHORTCUTS = {
  "[ ]": "Runs, details",
  i: "What needs you",
  "/": "Search",
  n: "New run or plan",
  p: "The prompt",
  r: "The reply box",
  t: "The transcript",
  Esc: "Leave a field",
};

export function onShortcut(event: KeyboardEvent): void {
  if (event.defaultPrevented || event.isComposing || event.metaKey || panel.confirming) return;
  // AltGr, which some layouts need for brackets, can show as both of these.
  if (event.ctrlKey !== event.altKey && !event.getModifierState("AltGraph")) return;
  const target = event.target as HTMLElement;
  const typing = target.matches("input, textarea, select");
  if (event.key === "Escape") {
    const covering = (["runs", "details"] as const).find((name) => panel.drawers[name]);
    if (NARROW.matches && covering) panel.toggleDrawer(covering);
    else if (typing) focusFirst("main");
    else panel.problem = undefined;
  } else if (typing) return;
  else if (event.key === "[") panel.toggleDrawer("runs");
  else if (event.key === "]") panel.toggleDrawer("details");
  else if (event.key === "n") startNew();
  else if (event.key === "i" || event.key === "/") {
    panel.go({});
    panel.focus(event.key === "i" ? ".need a, .page" : "#search");
  } else if (Object.hasOwn(TARGETS, event.key)) focusFirst(TARGETS[event.key] ?? "");
  else return;
  event.preventDefault();
  panel.redraw();
}

export function startNew(): void {
  panel.go({ view: "new" });
  panel.focus("#goal");
}

/** A handler by which the arrow keys move through the elements that match `selector`. */
export function arrowsThrough(selector: string) {
  return (event: KeyboardEvent): void => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || (event.target as Element).matches("input, textarea, select")) return;
    event.preventDefault();
    const all = [...(event.currentTarget as Element).querySelectorAll<HTMLElement>(selector)];
    const at = all.findLastIndex((one) => one.parentElement?.contains(document.activeElement));
    all[at + step]?.focus();
  };
}

/** When the focused control has gone, as an answered prompt's does, the focus stays nearby. */
export function placeFocus(before: Element | null, around: Element | null): void {
  if (panel.focusNext) {
    focusFirst(panel.focusNext);
    document.activeElement?.scrollIntoView({ block: "nearest" });
  } else if (
    before &&
    before !== document.activeElement &&
    document.activeElement === document.body
  ) {
    ((before.isConnected ? before : around) as HTMLElement | null)?.focus({ preventScroll: true });
    if (document.activeElement === document.body) focusFirst(".prompts .card, #transcript, main");
  }
  panel.focusNext = undefined;
}

function focusFirst(selectors: string): void {
  for (const selector of selectors.split(",")) {
    const element = document.querySelector<HTMLElement>(selector);
    element?.focus({ preventScroll: true });
    if (element && element === document.activeElement) return;
  }
}
