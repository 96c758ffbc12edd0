/** One item of a transcript. */

import type { Item } from "pilotd-client";
import { badge, button, facts, toneOf } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { fold } from "./fold.js";
import { count, json, revealed, when } from "./format.js";
import type { Panel } from "./panel.js";
import { code, prose, replacement } from "./prose.js";

// An item may hold megabytes, which no browser lays out within a frame.
const SHOWN_CHARS = 20_000;

export function itemView(panel: Panel, item: Item): View {
  const look = `${item.kind} ${item.role ?? ""}`;
  return h("div.item", { class: look }, body(panel, item));
}

function body(panel: Panel, item: Item): Child {
  const text = (draw: (text: string) => View, whole = item.text) =>
    ending(panel, item, whole, draw);
  const unfolding = (head: Child, content: () => Child) => fold(panel, item.id, head, content);
  switch (item.kind) {
    case "message":
      return [
        h("div.speaker", {}, speaker(item), item.status && badge(item.status), stamp(item)),
        text(prose),
        attached(item),
      ];
    case "thought":
      return unfolding(["Thought", aside(item.text.slice(0, 200))], () => text(prose));
    case "tool_call":
      return unfolding(
        [
          h("span.tool-name", {}, item.name),
          h("code.aside", {}, revealed(item.input_summary ?? "")),
          badge(item.status ?? "pending"),
        ],
        () => [
          item.text !== item.name && h("p", {}, item.text),
          facts({
            Input: item.input != null && code(json(item.input).slice(0, SHOWN_CHARS)),
            Result: item.result && text(code, item.result),
          }),
          attached(item),
          item.diffs?.map((diff) => replacement(diff.path, diff.old_text, diff.new_text)),
        ],
      );
    case "output":
      return text(code);
    case "permission":
      return h("div.line-item", {}, "Permission", aside(item.text), badge(item.status ?? ""));
    case "revision":
      return unfolding(["Revision", aside(item.errors?.[0]), badge(item.status ?? "")], () => [
        item.errors?.map((error) => h("p.toned.bad", {}, error)),
        text(code),
      ]);
    default:
      return h("p.toned", { class: toneOf(item.status) }, item.text, stamp(item));
  }
}

export function groupView(panel: Panel, name: string, members: Item[]): View {
  const calls = members.filter((item) => item.kind === "tool_call");
  const failed = calls.filter((call) => call.status === "failed").length;
  const active = calls.findLast((call) => ["pending", "in_progress"].includes(call.status ?? ""));
  const head = [
    h("span.tool-name", {}, count(calls.length, "tool call")),
    aside([...new Set(calls.map((call) => call.name))].slice(0, 8).join(", ")),
    failed > 0 && h("span.badge.bad", { key: "failed" }, `${failed} failed`),
    active && badge(active.status ?? ""),
  ];
  return h(
    "div.item.tool_call.group",
    {},
    fold(panel, name, head, () => null),
  );
}

function ending(panel: Panel, item: Item, text: string, draw: (text: string) => View): Child {
  const name = `whole ${item.id}`;
  if (text.length <= SHOWN_CHARS || panel.isUnfolded(name)) return draw(text);
  const label = `Show all ${count(text.length, "character")}`;
  return [
    button(label, () => panel.fold(name), { key: "all", class: "quiet" }),
    // Markup cannot be told from the middle of a text.
    h("div.prose", {}, h(draw === code ? "pre" : "p", {}, `…${text.slice(-SHOWN_CHARS)}`)),
  ];
}

function speaker(item: Item): string {
  if (item.from_daemon) return "pilotd";
  return item.role === "user" ? "You" : "Agent";
}

function attached(item: Item): Child {
  const paths = [...(item.files ?? []), ...(item.images ?? [])];
  return paths.map((path) => h("code.attached", {}, path));
}

function aside(text: string | undefined): View {
  return h("span.aside", {}, text);
}

function stamp(item: Item): View {
  return h("time", {}, when(item.created_at));
}
