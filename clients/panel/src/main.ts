/** Connects, and draws the page at most once a frame. */

import { connect, followOverview } from "pilotd-client";
import { setting, socketUrl, takeFragment } from "./address.js";
import { button } from "./controls.js";
import { h, patch } from "./dom.js";
import { saveDrafts } from "./drafts.js";
import { onShortcut, placeFocus } from "./keyboard.js";
import { page } from "./page.js";
import { NARROW, Panel } from "./panel.js";
import { drawTranscript } from "./transcript.js";

const RECONNECT_SECONDS = 600;
const root = document.getElementById("panel") as HTMLElement;
let panel: Panel | undefined;
let frame = 0;
let marked = "";

function redraw(): void {
  if (frame) return;
  frame = requestAnimationFrame(() => {
    frame = 0;
    if (!panel) return;
    const focused = document.activeElement;
    const reading = focused?.closest("#transcript") ?? null;
    patch(root, [page(panel)]);
    drawTranscript(panel);
    placeFocus(panel, focused, reading);
    markSeen(panel);
  });
}

/** Frames are not drawn in a hidden tab, so only what a person could see is marked. */
function markSeen({ run, ready, pilot, store, report }: Panel): void {
  if (!ready || !run?.attention || marked === `${run.id} ${run.status_seq}`) return;
  marked = `${run.id} ${run.status_seq}`;
  pilot.run
    .mark_seen({ run_id: run.id, seq: run.status_seq })
    .then((seen) => store.put({ runs: [seen] }), report);
}

/** Apart from the frames, so that a hidden tab still tells of what waits. */
function retitle({ store }: Panel): void {
  const all = [...store.runs.values(), ...store.plans.values()];
  const waiting = new Set(all.flatMap((one) => one.pending.map(({ id }) => id))).size;
  const title = waiting ? `(${waiting}) pilotd` : "pilotd";
  if (document.title !== title) document.title = title;
}

/** Subscriptions end when dialling is given up, but a later call may still get through. */
function followAgain(panel: Panel): void {
  panel.problem = undefined;
  followOverview(panel.pilot, panel.store, panel.report).catch(panel.report);
  panel.followSubject();
}

async function open(): Promise<void> {
  const subject = takeFragment();
  const token = setting("token");
  addEventListener("hashchange", () => {
    const next = takeFragment();
    if (!panel || setting("token") !== token) location.reload();
    else panel.show(next ?? panel.subject);
  });
  if (!token) throw new Error("This page has no token.");
  const pilot = await connect(
    { url: socketUrl(), token },
    {
      name: "panel",
      viewer: setting("viewer") ?? "panel",
      reconnectTimeout: RECONNECT_SECONDS,
      onState(state) {
        if (panel?.connection === "lost" && state === "connected") followAgain(panel);
        if (panel) panel.connection = state;
        if (panel && state === "connected") saveDrafts(panel);
        redraw();
      },
    },
  );
  const opened = new Panel(pilot, redraw);
  opened.store.onChange(() => retitle(opened));
  await followOverview(pilot, opened.store, opened.report);
  panel = opened;
  opened.show(subject);
  addEventListener("keydown", (event) => onShortcut(opened, event));
  addEventListener("resize", redraw);
  addEventListener("beforeunload", () => saveDrafts(opened));
  document.addEventListener("visibilitychange", () => saveDrafts(opened));
  NARROW.addEventListener("change", () => {
    Object.assign(opened.drawers, { runs: !NARROW.matches, details: false });
  });
  // For "2 min ago".
  setInterval(redraw, 30_000);
}

open().catch((error: Error) => {
  patch(root, [
    h(
      "main.refusal",
      { role: "alert" },
      h("h1", {}, "Not connected"),
      h("p", {}, error.message),
      h("p", {}, "Open the panel with ", h("code", {}, "pilotctl panel"), "."),
      button("Try again", () => location.reload()),
    ),
  ]);
});
