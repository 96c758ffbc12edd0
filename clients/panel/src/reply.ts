/** The reply box, with the run's settings and its use of tokens. */

import type { AgentOption, Run, Usage } from "pilotd-client";
import { form, options, submitButton, typed } from "./controls.js";
import { type Child, h } from "./dom.js";
import { draftOf, saveDrafts, setDraft } from "./drafts.js";
import { dotted, short } from "./format.js";
import type { Panel } from "./panel.js";
import { asksSomething } from "./question.js";

const SWITCH = [
  { id: "true", label: "On" },
  { id: "false", label: "Off" },
];
const SETTINGS = { mode: "Mode", model: "Model", effort: "Effort" } as const;
export const SEND_KEYS = /Mac|iP/.test(navigator.platform) ? "⌘ Enter" : "Ctrl+Enter";
const OVERTAKEN =
  "What is asked has changed since you began writing. Send again if this still fits.";
// By run, the question that was open when its draft was begun. Empty if there was none.
const begunFor = new Map<string, string>();

export function replyBox(panel: Panel, run: Run): Child {
  const open = run.actions.includes("reply");
  // A draft stays in sight when its run ends, so that it can be copied.
  if (run.final && !draftOf(run)) return null;
  const question = run.pending.find((pending) => pending.kind === "question");
  const asked = question && asksSomething(run, question) ? question.id : "";
  const oninput = (event: Event) => {
    if (!(draftOf(run) && begunFor.has(run.id))) begunFor.set(run.id, asked);
    setDraft(panel, run.id, typed(event));
  };
  const send = (values: FormData) => {
    const text = String(values.get("text") ?? "");
    if (!open || !text.trim()) return;
    panel.act(`reply ${run.id}`, async () => {
      const meant = begunFor.get(run.id) ?? asked;
      begunFor.set(run.id, asked);
      if (meant !== asked) throw new Error(OVERTAKEN);
      const interaction_id = question?.interaction_id;
      await panel.pilot.run.reply({ run_id: run.id, text, interaction_id });
      const since = draftOf(run);
      if (since.startsWith(text)) setDraft(panel, run.id, since.slice(text.length));
    });
  };
  const invitation = question ? "Reply" : "Queue a message";
  return form(
    { class: "reply" },
    send,
    run.waiting_for && h("p.hint", { role: "status" }, `Waiting for: ${run.waiting_for}`),
    !run.final && run.error && h("p.hint", { role: "status" }, run.error.hint),
    !run.final &&
      run.queued_replies.map(({ text, label }) => h("p.queued", {}, `Queued: ${label ?? text}`)),
    h("textarea", {
      id: "reply",
      name: "text",
      "aria-label": "Reply",
      placeholder: open ? `${invitation} (${SEND_KEYS})` : "This run takes no reply now",
      value: draftOf(run),
      oninput,
      onblur: () => saveDrafts(panel),
    }),
    h(
      "div.reply-bar",
      {},
      (["mode", "model", "effort"] as const).map((name) => picker(panel, run, name)),
      run.choices.options.map((option) => optionPicker(panel, run, option)),
      h("div.reply-end", {}, tokenRing(run.usage), submitButton("Send", { disabled: !open })),
    ),
  );
}

function picker(panel: Panel, run: Run, name: keyof typeof SETTINGS): Child {
  const offered = run.choices[`${name}s`];
  if (!offered.length) return null;
  const current = run[name] ?? "";
  const known = offered.some((choice) => choice.id === current);
  const onchange = (event: Event) => {
    const select = event.target as HTMLSelectElement;
    panel.pilot.run.configure({ run_id: run.id, [name]: select.value }).catch((error) => {
      select.value = panel.store.runs.get(run.id)?.[name] ?? "";
      panel.report(error);
    });
  };
  const label = SETTINGS[name];
  const disabled = !run.actions.includes("configure");
  return h(
    "select",
    { key: name, "aria-label": label, title: label, value: current, disabled, onchange },
    options(known ? offered : [{ id: current, label: current || label }, ...offered]),
  );
}

function optionPicker(panel: Panel, run: Run, option: AgentOption): Child {
  const { id, label, values } = option;
  const onchange = (event: Event) => {
    const select = event.target as HTMLSelectElement;
    const value = values.length ? select.value : select.value === "true";
    panel.pilot.run.configure({ run_id: run.id, options: { [id]: value } }).catch((error) => {
      select.value = String(panel.store.runs.get(run.id)?.options[id]);
      panel.report(error);
    });
  };
  const disabled = !run.actions.includes("configure");
  const named = { key: `option ${id}`, "aria-label": label, title: option.description || label };
  const offered = values.length ? values : SWITCH;
  return h(
    "select",
    { ...named, value: String(run.options[id]), disabled, onchange },
    options(offered.map((choice) => ({ id: choice.id, label: `${label}: ${choice.label}` }))),
  );
}

function tokenRing(usage: Usage): Child {
  const { context_limit: limit } = usage;
  const used = usage.context_used ?? usage.total_tokens;
  if (used === null) return null;
  const share = limit && usage.context_used !== null ? Math.min(100, (100 * used) / limit) : null;
  const total = usage.lower_bound && usage.context_used === null ? "at least " : "";
  const amount =
    share === null || !limit ? total + short(used) : `${short(used)} of ${short(limit)}`;
  const cost = usage.cost !== null && `${usage.cost.toFixed(2)} ${usage.currency ?? ""}`;
  const label = dotted(`${amount} tokens`, cost);
  const circle = { cx: 10, cy: 10, r: 7.5, pathLength: 100 };
  return h(
    "span.tokens",
    { role: "img", "aria-label": label, title: label, class: (share ?? 0) > 85 && "bad" },
    h(
      "svg",
      { viewBox: "0 0 20 20" },
      h("circle.track", circle),
      h("circle.used", { ...circle, "stroke-dasharray": `${share ?? 0} 100` }),
    ),
    h("span", {}, amount),
  );
}
