/** Draws each of CommonMark's examples, and says where that differs from the HTML it gives. */

import MarkdownIt from "markdown-it";
import { h, render } from "preact";
import { Markdown } from "./panel/src/text/markdown.js";

const BLOCKS = /\s*(<\/?(?:p|li|ul|ol|blockquote|h\d|hr|br|pre)\b[^>]*>)\s*/g;
const OURS = "p,li,ul,ol,blockquote,h3,h4,h5,h6,hr,br,pre,code,em,strong,s,a,span";

/** Links and images count by their text, since the panel shows their addresses apart. */
function outline(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data.replaceAll("<", "&lt;").replace(/\s+/g, " ");
  const tag = node.dataset.level ? `h${node.dataset.level}` : node.localName;
  const inside = [...node.childNodes].map(outline).join("");
  if (node.matches(".address")) return "";
  if (tag === "img") return node.alt;
  if (tag === "pre") return `<pre>${JSON.stringify(node.textContent.replace(node.hasAttribute("tabindex") ? "" : /\n$/, ""))}</pre>`;
  if (["a", "span", "div", "body"].includes(tag)) return inside;
  return `<${tag}${tag === "ol" ? ` ${node.start}` : ""}>${inside}</${tag}>`;
}

function plain(text) {
  return text.replace(/(%[0-9A-F]{2})+/g, decodeURIComponent);
}

window.compare = (examples) => {
  const withHtml = new MarkdownIt({ html: true });
  const outcome = { compared: 0, differing: [], foreign: [] };
  for (const { markdown, html, number } of examples) {
    const drawn = document.createElement("div");
    render(h(Markdown, { text: markdown }), drawn);
    if (drawn.firstChild.querySelector(`:not(${OURS}), a:not([href^=http i])`)) outcome.foreign.push(number);
    // Raw HTML is shown as text, on purpose.
    if (JSON.stringify(withHtml.parse(markdown, {})).includes('"type":"html_')) continue;
    // So are asterisks within a word, which an agent means as operators.
    if (/[a-z\d]\*+[a-z\d]/i.test(markdown)) continue;
    const wanted = new DOMParser().parseFromString(html, "text/html").body;
    const hasImage = wanted.querySelector("img");
    const [ours, theirs] = [drawn, wanted].map((one) => {
      const text = plain(outline(one)).replace(BLOCKS, "$1").trim();
      // An image's text has no markup.
      return hasImage ? text.replace(/<\/?(em|strong)>/g, "") : text;
    });
    const addresses = [...wanted.querySelectorAll("a, img")].map((one) => one.getAttribute("href") ?? one.getAttribute("src"));
    const hidden = addresses.filter((address) => !drawn.textContent.includes(address));
    outcome.compared++;
    if (ours !== theirs || hidden.length) outcome.differing.push({ number, ours, theirs, hidden });
  }
  return outcome;
};
