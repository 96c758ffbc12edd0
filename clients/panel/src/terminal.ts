/** The inline terminal of a sign-in. */

import { focus } from "./controls.js";
import { h, type View } from "./dom.js";
import type { Panel } from "./panel.js";
import { linked } from "./prose.js";
import { Screen } from "./screen.js";

// Tab is not among them, so that the keyboard can leave.
const KEYS: Record<string, string> = {
  Enter: "\r",
  Backspace: "\x7f",
  Escape: "\x1b",
  ArrowUp: "\x1b[A",
  ArrowDown: "\x1b[B",
  ArrowRight: "\x1b[C",
  ArrowLeft: "\x1b[D",
  Home: "\x1b[H",
  End: "\x1b[F",
  Delete: "\x1b[3~",
};

class Terminal {
  readonly screen = new Screen(80, 24);
  ended = false;
  private writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly panel: Panel,
    private readonly terminal_id: string,
  ) {
    this.read().catch(panel.report);
  }

  /** Calls run side by side, so keys go one after another. */
  type(text: string): void {
    const { panel, terminal_id } = this;
    const write = () => this.ended || panel.pilot.terminal.write({ terminal_id, text });
    this.writing = this.writing.then<unknown>(write).catch(panel.report);
  }

  private async read(): Promise<void> {
    const { panel, terminal_id, screen } = this;
    const { pilot, subject } = panel;
    // It is refused if the command has ended already, and what that printed is still wanted.
    pilot.terminal
      .resize({ terminal_id, columns: screen.columns, rows: screen.rows })
      .catch(() => {});
    for (let offset = 0; !this.ended && panel.subject === subject; ) {
      const output = await pilot.terminal.read({ terminal_id, offset });
      screen.write(output.text);
      [offset, this.ended] = [output.next_offset, output.ended];
      panel.redraw();
    }
  }
}

export function terminal(panel: Panel, id: string): View {
  const shown = panel.memo(id, () => new Terminal(panel, id));
  const [before, after] = shown.screen.text();
  const onkeydown = (event: KeyboardEvent) => {
    const control = event.ctrlKey && !event.altKey && /^[a-uw-z]$/.test(event.key);
    const text = control ? String.fromCharCode(event.key.charCodeAt(0) - 96) : KEYS[event.key];
    if (!text || event.isComposing) return;
    event.preventDefault();
    shown.type(text);
  };
  // Text comes through a hidden field, so that pasting and input methods work.
  const send = (event: InputEvent) => {
    const input = event.target as HTMLTextAreaElement;
    if (event.isComposing || !input.value) return;
    shown.type(input.value.replaceAll("\n", "\r"));
    input.value = "";
  };
  const onclick = (event: MouseEvent) => {
    if (getSelection()?.isCollapsed)
      (event.currentTarget as Element).querySelector("textarea")?.focus();
  };
  return h(
    "div.terminal",
    { key: id, onclick },
    h("pre", {}, h("span", {}, linked(before), !shown.ended && h("span.cursor"), linked(after))),
    h("textarea", {
      "aria-label": "Terminal",
      autocapitalize: "off",
      spellcheck: "false",
      mounted(element: HTMLElement) {
        element.addEventListener("compositionend", send as EventListener);
        focus(element);
      },
      onkeydown,
      oninput: send,
    }),
  );
}
