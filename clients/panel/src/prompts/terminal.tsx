/** The inline terminal of a sign-in. */

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { panel } from "../panel.js";
import { linked } from "../text/links.js";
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

class Session {
  readonly screen = new Screen(80, 24);
  ended = false;
  private writing: Promise<unknown> = Promise.resolve();

  constructor(private readonly terminal_id: string) {}

  /** Calls run side by side, so keys go one after another. */
  type(text: string): void {
    const { terminal_id } = this;
    const write = () => this.ended || panel.pilot.terminal.write({ terminal_id, text });
    this.writing = this.writing.then<unknown>(write).catch(panel.report);
  }

  async read(): Promise<void> {
    const { terminal_id, screen } = this;
    const { terminal } = panel.pilot;
    // It is refused if the command has ended already, and what that printed is still wanted.
    terminal.resize({ terminal_id, columns: screen.columns, rows: screen.rows }).catch(() => {});
    for (let offset = 0; !this.ended; ) {
      const output = await terminal.read({ terminal_id, offset });
      screen.write(output.text);
      offset = output.next_offset;
      this.ended ||= output.ended;
      panel.redraw();
    }
  }
}

export function Terminal({ id }: { id: string }) {
  const [session] = useState(() => new Session(id));
  const keys = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    session.read().catch(panel.report);
    keys.current?.focus();
    return () => {
      session.ended = true;
    };
  }, []);
  const [before, after] = session.screen.text();
  const onKeyDown = (event: KeyboardEvent) => {
    const control = event.ctrlKey && !event.altKey && /^[a-uw-z]$/.test(event.key);
    const text = control ? String.fromCharCode(event.key.charCodeAt(0) - 96) : KEYS[event.key];
    if (!text || event.isComposing) return;
    event.preventDefault();
    session.type(text);
  };
  // Text comes through a hidden field, so that pasting and input methods work.
  const send = (event: Event) => {
    const input = event.target as HTMLTextAreaElement;
    if ((event as InputEvent).isComposing || !input.value) return;
    session.type(input.value.replaceAll("\n", "\r"));
    input.value = "";
  };
  const onPointerUp = () => getSelection()?.isCollapsed && keys.current?.focus();
  return (
    <div class="terminal" onPointerUp={onPointerUp}>
      <pre>
        <span>
          {linked(before)}
          {!session.ended && <span class="cursor" />}
          {linked(after)}
        </span>
      </pre>
      <textarea
        ref={keys}
        aria-label="Terminal"
        autocapitalize="off"
        spellcheck={false}
        onKeyDown={onKeyDown}
        onInput={send}
        onCompositionEnd={send}
      />
    </div>
  );
}
