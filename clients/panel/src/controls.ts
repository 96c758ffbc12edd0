/** Buttons, fields and marks that several parts draw alike. */

import type { Choice } from "pilotd-client";
import { type Child, h, type View } from "./dom.js";
import { words } from "./format.js";

const ICONS = {
  runs: "M2 3h12v10H2zM6 3v10",
  details: "M2 3h12v10H2zM10 3v10",
  add: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  archive: "M2 3h12v3H2zM3 6v7h10V6M6 9h4",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
};

const TONES: Record<string, string[]> = {
  busy: ["running", "drafting", "in_progress"],
  good: ["completed", "allowed", "valid", "applied"],
  bad: ["failed", "denied", "invalid", "expired", "unsent"],
  wait: ["waiting_user", "waiting_permission", "waiting_auth", "proposed", "disconnected"],
};
const STATUS_WORDS: Record<string, string> = {
  waiting_user: "waiting for you",
  waiting_permission: "needs permission",
  waiting_auth: "needs sign-in",
};

export function toneOf(status: string | null | undefined): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(status ?? "")) ?? "idle";
}

export function statusWords(status: string): string {
  return STATUS_WORDS[status] ?? words(status);
}

export function badge(status: string): View {
  return h("span.badge", { class: toneOf(status) }, statusWords(status));
}

export function button(label: Child, act: () => void, props: Record<string, unknown> = {}): View {
  // The second click of a double click must not land on whatever the first one brought up.
  const onclick = (event: MouseEvent) => void (event.detail > 1 || act());
  const key = typeof label === "string" ? label : undefined;
  return h("button", { type: "button", key, onclick, ...props }, label);
}

export function iconButton(
  name: keyof typeof ICONS,
  label: string,
  onclick: () => void,
  props: Record<string, unknown> = {},
): View {
  const icon = h(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": true },
    h("path", { d: ICONS[name] }),
  );
  const named = { key: name, title: label, "aria-label": label };
  return h("button.icon", { type: "button", onclick, ...named, ...props }, icon);
}

export function submitButton(label: string, props: Record<string, unknown> = {}): View {
  return h("button.primary", { type: "submit", ...props }, label);
}

/** One of a few choices, all in sight. */
export function segments<T extends string>(
  label: string,
  choices: Record<T, string>,
  current: T,
  choose: (choice: T) => void,
): View {
  return h(
    "div.segments",
    { role: "group", "aria-label": label },
    (Object.keys(choices) as T[]).map((id) =>
      button(choices[id], () => choose(id), { "aria-pressed": id === current }),
    ),
  );
}

export function field(label: string, control: View, hint?: string | null): View {
  const named = { ...control, props: { "aria-label": label, ...control.props } };
  return h(
    "label.field",
    { key: label },
    h("span", {}, label),
    named,
    hint && h("small", {}, hint),
  );
}

export function options(choices: Choice[]): View[] {
  return choices.map(({ id, label }) => h("option", { key: id, value: id }, label));
}

/** Ctrl or Cmd with Enter submits it from any field. */
export function form(
  props: Record<string, unknown>,
  submit: (values: FormData, element: HTMLFormElement) => void,
  ...children: Child[]
): View {
  const onsubmit = (event: SubmitEvent) => {
    event.preventDefault();
    const element = event.currentTarget as HTMLFormElement;
    submit(new FormData(element, event.submitter), element);
  };
  const onkeydown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
    event.preventDefault();
    (event.currentTarget as HTMLFormElement).requestSubmit();
  };
  return h("form", { onsubmit, onkeydown, autocomplete: "off", ...props }, children);
}

export function typed(event: Event): string {
  return (event.target as HTMLInputElement).value;
}

/** Names and values. Those without a value are left out. */
export function facts(entries: Record<string, Child>): View {
  const shown = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    shown.map(([name, value]) => [h("dt", { key: name }, name), h("dd", { key: name }, value)]),
  );
}

export function focus(element: HTMLElement): void {
  element.focus();
}
