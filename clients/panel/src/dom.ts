/** Views describe elements, and `patch` makes the page match. A string is only ever text. */

type Props = Record<string, unknown>;

export interface View {
  tag: string;
  props: Props;
  children: (View | string)[];
}

export type Child = View | string | number | false | null | undefined | Child[];

const SVG_TAGS = new Set(["svg", "path", "circle"]);
const NOT_ATTRIBUTES = new Set(["key", "value", "checked", "mounted", "opaque"]);
const drawn = new WeakMap<Node, View>();

/**
 * Props are attributes, except `key` (identity among siblings), `onEVENT`, `value` and `checked`
 * (set when they change), `mounted` (called with a new element) and `opaque` (children are left).
 */
export function h(selector: string, props: Props = {}, ...children: Child[]): View {
  const [tag = "div", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: names ? { ...props, class: names } : props, children: flatten(children) };
}

function flatten(children: Child[], into: (View | string)[] = []): (View | string)[] {
  for (const child of children) {
    if (Array.isArray(child)) flatten(child, into);
    else if (typeof child === "number") into.push(String(child));
    else if (child) into.push(child);
  }
  return into;
}

/** Elements are reused, so focus, selection, scrolling and what was typed survive. */
export function patch(parent: Element, children: Child[]): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of parent.childNodes) {
    const name = identity(drawn.get(node) ?? "");
    const alike = spare.get(name);
    if (alike) alike.push(node);
    else spare.set(name, [node]);
  }
  const wanted = flatten(children).map((view) => ({
    view,
    node: spare.get(identity(view))?.shift(),
  }));
  for (const nodes of spare.values()) for (const node of nodes) node.remove();
  let next = parent.firstChild;
  for (const { view, node: reused } of wanted) {
    const node = reused ?? create(view);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof view === "string") setText(node as Text, view);
    else update(node as HTMLElement, view);
  }
}

function identity(view: View | string): string {
  if (typeof view === "string") return "";
  const { key, class: names = "" } = view.props;
  return `${view.tag} ${key ?? String(names).split(" ", 1)}`;
}

function create(view: View | string): ChildNode {
  if (typeof view === "string") return document.createTextNode(view);
  return SVG_TAGS.has(view.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", view.tag)
    : document.createElement(view.tag);
}

function setText(node: Text, text: string): void {
  if (node.data === text) return;
  // Appending keeps a selection in text that is still streaming.
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

function update(element: HTMLElement, view: View): void {
  const before = drawn.get(element);
  if (before === view) return;
  drawn.set(element, view);
  const { value, checked, mounted, opaque, oninput } = view.props;
  for (const name of Object.keys({ ...before?.props, ...view.props })) {
    if (NOT_ATTRIBUTES.has(name)) continue;
    const given = view.props[name];
    if (name.startsWith("on")) Reflect.set(element, name, given || null);
    else if (given === before?.props[name]) continue;
    else if (given === undefined || given === null) element.removeAttribute(name);
    else if (name.startsWith("aria-")) element.setAttribute(name, String(given));
    else if (typeof given === "boolean") element.toggleAttribute(name, given);
    else element.setAttribute(name, String(given));
  }
  if (!opaque) patch(element, view.children);
  for (const [name, given] of Object.entries({ value, checked })) {
    // A field that reports what is typed always shows its `value`. Others keep what was typed.
    const due = given !== before?.props[name] || (oninput && given !== undefined);
    if (due && given !== Reflect.get(element, name)) {
      Reflect.set(element, name, given ?? "");
    }
  }
  if (!before && typeof mounted === "function") mounted(element);
}
