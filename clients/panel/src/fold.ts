import { type Child, h, type View } from "./dom.js";
import type { Panel } from "./panel.js";

/** A heading that unfolds. Its body is made only while it shows. */
export function fold(
  panel: Panel,
  name: string,
  head: Child,
  body: () => Child,
  open = false,
): View {
  const unfolded = panel.isUnfolded(name) !== open;
  const onclick = () => panel.fold(name);
  const content = unfolded && body();
  return h(
    "div.fold",
    { key: name },
    h("button.fold-head", { type: "button", "aria-expanded": unfolded, onclick }, head),
    content && h("div.fold-body", {}, content),
  );
}
