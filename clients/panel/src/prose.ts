/** An agent's text, with code, emphasis and links picked out. Nothing in it is parsed as HTML. */

import { type Child, h, type View } from "./dom.js";
import { revealed } from "./format.js";

const FENCE = /^ {0,3}```[^\n`]*(?:\n|$)/m;
const LINK = /(https?:\/\/[^\s<>"'`]*[^\s<>"'`.,;:!?)\]])/;
const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} [^\n]+)/m;
const COLOURED_LINES = 3000;

export function prose(text: string): View {
  const blocks = text.split(FENCE).map((block, index) => {
    if (index % 2) return h("pre", {}, block.replace(/\n$/, ""));
    const paragraph = block.replace(/^\n+/, "").trimEnd();
    return paragraph && h("p", {}, paragraph.split(INLINE).map(inline));
  });
  return h("div.prose", {}, blocks);
}

/** For what a person approves. `prose` drops markup, and all that follows a fence on its line. */
export function verbatim(text: string): View {
  return h("div.prose", {}, h("p", {}, revealed(text.replaceAll("\r\n", "\n"))));
}

function inline(piece: string, index: number): Child {
  if (index % 2 === 0) return linked(piece);
  if (piece.startsWith("`")) return h("code", {}, piece.slice(1, -1));
  return h("strong", {}, piece.startsWith("#") ? piece.replace(/^#+ /, "") : piece.slice(2, -2));
}

export function linked(text: string): Child {
  return text.split(LINK).map((piece, index) => (index % 2 ? link(piece) : piece));
}

/** It shows its own address, so it cannot pass for another. */
export function link(url: string): Child {
  if (!/^https?:\/\//i.test(url)) return url;
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, revealed(url));
}

export function code(text: string): View {
  return h("pre", { tabindex: 0 }, text);
}

export function unifiedDiff(text: string): View {
  const lines = revealed(text.replaceAll("\r\n", "\n").trimEnd()).split("\n");
  const kinds: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
  const coloured = lines
    .slice(0, COLOURED_LINES)
    .map((line) => h("span.line", { class: kinds[line[0] ?? ""] }, `${line}\n`));
  return h("pre.diff", { tabindex: 0 }, coloured, lines.slice(COLOURED_LINES).join("\n"));
}

/** A tool's change to a file, which comes as the text before and after. */
export function replacement(path: string, before: string | null, after: string): View {
  const marked = (mark: string, text: string) => text.replace(/\n$/, "").replace(/^/gm, mark);
  const parts = [`@@ ${path}`, before && marked("-", before), after && marked("+", after)];
  return unifiedDiff(parts.filter(Boolean).join("\n"));
}
