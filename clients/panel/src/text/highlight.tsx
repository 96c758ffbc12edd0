/** Source code in colour, a line at a time. */

import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import csharp from "highlight.js/lib/languages/csharp";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import makefile from "highlight.js/lib/languages/makefile";
import markdown from "highlight.js/lib/languages/markdown";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import type { ComponentChild } from "preact";

// Some grammars take quadratic time on a long line, such as a minified file's.
const LONGEST_TEXT = 100_000;
const LONG_LINE = /^.{1000}/m;

const lowlight = createLowlight({
  ...{ bash, cpp, csharp, css, diff, dockerfile, go, ini, java, javascript, json, kotlin },
  ...{ makefile, markdown, php, python, ruby, rust, sql, typescript, xml, yaml },
});
lowlight.registerAlias({ cpp: ["c"], bash: ["shell"] });

type Tree = ReturnType<typeof lowlight.highlight>;

/** The languages know files' suffixes, and names such as Makefile, as their aliases. */
export function languageOf(path: string): string {
  return path.split(/[./]/).at(-1) ?? "";
}

export function highlightedLines(text: string, language: string): ComponentChild[][] {
  if (!lowlight.registered(language) || text.length > LONGEST_TEXT || LONG_LINE.test(text)) {
    return text.split("\n").map((line) => [line]);
  }
  const lines: ComponentChild[][] = [[]];
  const visit = (node: Tree | Tree["children"][number], look?: string) => {
    if (node.type === "text") {
      node.value.split("\n").forEach((piece, index) => {
        if (index) lines.push([]);
        if (piece) lines.at(-1)?.push(look ? <span class={look}>{piece}</span> : piece);
      });
    } else if ("children" in node) {
      const own = node.type === "element" && (node.properties.className as string[]).join(" ");
      for (const child of node.children) visit(child, own || look);
    }
  };
  visit(lowlight.highlight(language, text));
  return lines;
}
