/** An agent's Markdown. Its tokens become elements, and nothing in it is parsed as HTML. */

import MarkdownIt from "markdown-it";
import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { Code } from "./code.js";
import { link } from "./links.js";

const parser = new MarkdownIt({ html: false, linkify: true });
type Token = ReturnType<typeof parser.parse>[number];

parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// Every address is shown, and `link` decides which can be followed.
parser.validateLink = () => true;
// By CommonMark's rules, 2**3 + 4**5 and __init__.py would lose their marks to emphasis.
const CODE_MARKS = /(?<=[a-z\d])\*+(?=[a-z\d])|(?<=[./])__\w+__|__\w+__(?=\(|\.[a-z])/iy;
parser.inline.ruler.before("emphasis", "code_marks", (state, silent) => {
  CODE_MARKS.lastIndex = state.pos;
  const [marks] = CODE_MARKS.exec(state.src) ?? [];
  if (!marks) return false;
  if (!silent) state.pending += marks;
  state.pos += marks.length;
  return true;
});

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="prose">{nodes(parser.parse(text, {}))}</div>, [text]);
}

function nodes(tokens: Token[]): ComponentChild[] {
  const open: { token: Token; siblings: ComponentChild[] }[] = [];
  let children: ComponentChild[] = [];
  // The paragraphs of a tight list are hidden.
  for (const token of tokens.filter((one) => !one.hidden)) {
    if (token.nesting === 0) children.push(leaf(token));
    else if (token.nesting === 1) {
      open.push({ token, siblings: children });
      children = [];
    } else {
      const parent = open.pop();
      parent?.siblings.push(element(parent.token, children));
      children = parent?.siblings ?? children;
    }
  }
  return children;
}

function element(token: Token, children: ComponentChild[]): ComponentChild {
  const attribute = (name: string) => String(token.attrGet(name) ?? "");
  switch (token.type) {
    case "link_open":
      return token.info === "auto" && !attribute("href").startsWith("mailto:")
        ? link(attribute("href"))
        : withAddress(children, attribute("href"));
    case "heading_open": {
      // The page's own headings come above any in a message.
      const level = Number(token.tag.slice(1));
      return h(`h${Math.min(6, level + 2)}`, { "data-level": level }, children);
    }
    case "ordered_list_open":
      return <ol start={Number(attribute("start") || 1)}>{children}</ol>;
    case "table_open":
      return <table tabIndex={0}>{children}</table>;
    case "th_open":
    case "td_open":
      return h(token.tag, { class: attribute("style").replace("text-align:", "to-") }, children);
    default:
      return h(token.tag, null, children);
  }
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return nodes(token.children ?? []);
    case "fence":
    case "code_block":
      return (
        <Code text={token.content.replace(/\n$/, "")} language={token.info.trim().split(" ")[0]} />
      );
    case "code_inline":
      return <code>{token.content}</code>;
    case "image":
      // Loading it would tell its server that the text was read.
      return withAddress(nodes(token.children ?? []), String(token.attrGet("src") ?? ""));
    case "softbreak":
      return "\n";
    case "hardbreak":
    case "hr":
      return h(token.tag, null);
    default:
      return token.content;
  }
}

function withAddress(text: ComponentChild[], url: string): ComponentChild {
  if (text.length === 1 && text[0] === url) return link(url);
  return [text, url && <span class="address"> ({link(url)})</span>];
}
