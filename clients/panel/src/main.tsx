/** Connects, and draws the page at most once a frame. */

import { type ConnectionState, connect, followOverview, Inbox, Unauthorized } from "pilotd-client";
import { render } from "preact";
import { dropOldKept, reloadKept } from "./kept.js";
import { onShortcut, placeFocus } from "./keyboard.js";
import { Page, Refusal } from "./page.js";
import { NARROW, panel } from "./panel.js";
import { saveDrafts } from "./run/drafts.js";
import { markShownAsSeen } from "./seen.js";
import { proposeGoal } from "./start.js";

const RECONNECT_SECONDS = 600;
const root = document.getElementById("panel") as HTMLElement;
let isOpen = false;
let isDrawDue = false;

function draw(): void {
  isDrawDue = false;
  if (panel.refusal) render(<Refusal cause={panel.refusal} />, root);
  else if (isOpen) {
    const focused = document.activeElement;
    const reading = focused?.closest("#transcript") ?? null;
    panel.beginFrame();
    render(<Page />, root);
    placeFocus(focused, reading);
    // Frames are not drawn in a hidden tab, so only what a person could see is marked.
    markShownAsSeen();
  }
}

/** Apart from the frames, so that a hidden tab still tells of what waits. */
function retitle(): void {
  const waiting = (document.hidden ? panel.inbox.entries() : panel.needs).length;
  const title = waiting ? `(${waiting}) pilotd` : "pilotd";
  if (document.title !== title) document.title = title;
}

async function follow(): Promise<void> {
  await followOverview(panel.pilot, panel.store, panel.report);
  await panel.inbox.refresh();
}

function onState(state: ConnectionState, cause?: Error): void {
  // Subscriptions end when dialling is given up, but a later call may still get through.
  if (panel.connection === "lost" && state === "connected") {
    Object.assign(panel, { problem: undefined, refusal: undefined, epoch: panel.epoch + 1 });
    follow().catch(panel.report);
  }
  if (cause instanceof Unauthorized) panel.refusal = cause.message;
  panel.connection = state;
  if (isOpen && state === "connected") saveDrafts();
  panel.redraw();
}

async function open(): Promise<void> {
  const { host, store } = panel;
  panel.route = await host.open({
    onRoute: (route) => panel.arrive(route),
    onGoal: proposeGoal,
    onKept: reloadKept,
  });
  panel.pilot = await connect(host.address, {
    name: "panel",
    viewer: host.setting("viewer") ?? "panel",
    WebSocket: host.WebSocket,
    reconnectTimeout: RECONNECT_SECONDS,
    onState,
  });
  panel.inbox = new Inbox(panel.pilot, store, panel.report);
  await follow();
  isOpen = true;
  store.onChange(() => {
    if (document.hidden) retitle();
    panel.redraw();
  });
  panel.redraw();
  dropOldKept();
  addEventListener("keydown", onShortcut);
  addEventListener("resize", panel.redraw);
  addEventListener("beforeunload", saveDrafts);
  document.addEventListener("visibilitychange", () => {
    saveDrafts();
    // Another tab may have seen a failure meanwhile.
    if (!document.hidden) panel.inbox.refresh().catch(panel.report);
  });
  NARROW.addEventListener("change", () => {
    Object.assign(panel.drawers, { runs: !NARROW.matches, details: false });
  });
  // For "2 min ago".
  setInterval(panel.redraw, 30_000);
}

panel.redraw = () => {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    draw();
    retitle();
  });
};
open().catch((error: Error) => {
  panel.refusal = error.message;
  panel.redraw();
});
