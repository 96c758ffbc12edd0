import { type Child, h } from "./dom.js";
import { revealed } from "./format.js";

/** What a person should know before approving or applying. */
export function warningList(warnings: string[]): Child {
  return (
    warnings.length > 0 &&
    h(
      "ul.warnings.toned.wait",
      { "aria-label": "Warnings" },
      warnings.map((text) => h("li", {}, revealed(text))),
    )
  );
}
