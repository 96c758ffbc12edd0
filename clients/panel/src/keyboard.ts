/** Shortcuts, and where the focus goes. */

import { NARROW, type Panel } from "./panel.js";

const TARGETS: Record<string, string> = {
  p: ".prompts .card, .prompts",
  r: "#reply, #goal",
  t: "#transcript, .plan",
};

export function onShortcut(panel: Panel, event: KeyboardEvent): void {
  if (event.defaultPrevented || event.isComposing || event.metaKey) return;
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
  else if (event.key === "n") startNew(panel);
  else if (Object.hasOwn(TARGETS, event.key)) focusFirst(TARGETS[event.key] ?? "");
  else return;
  event.preventDefault();
  panel.redraw();
}

export function startNew(panel: Panel): void {
  panel.show();
  panel.focusNext = "#goal";
}

/** Up and down move through the run drawer. */
export function onListKey(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const entries = [
    ...(event.currentTarget as Element).querySelectorAll<HTMLElement>(".entry-open"),
  ];
  const at = entries.findIndex((entry) => entry.parentElement?.contains(document.activeElement));
  entries[at + step]?.focus();
}

/** When the focused control has gone, as an answered prompt's does, the focus stays nearby. */
export function placeFocus(panel: Panel, before: Element | null, around: Element | null): void {
  if (panel.focusNext) focusFirst(panel.focusNext);
  else if (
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
