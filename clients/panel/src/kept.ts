/** What a person has typed. It outlasts navigation and reloads, and all tabs share it. */

import { panel } from "./panel.js";

const KEPT_MS = 30 * 86_400_000;
const cache = new Map<string, unknown>();

export function kept<T>(name: string): T | undefined {
  if (!cache.has(name)) cache.set(name, stored(name).value);
  return cache.get(name) as T | undefined;
}

export function keep(name: string, value: unknown): void {
  cache.set(name, value);
  const text = value === undefined ? undefined : JSON.stringify({ at: Date.now(), value });
  panel.host.store(name, text);
  panel.redraw();
}

export function reloadKept(name: string): void {
  cache.delete(name);
  panel.redraw();
}

export function dropOldKept(): void {
  for (const name of panel.host.storedNames()) {
    if (Date.now() - (stored(name).at ?? 0) > KEPT_MS) panel.host.store(name, undefined);
  }
}

function stored(name: string): { at?: number; value?: unknown } {
  return JSON.parse(panel.host.load(name) ?? "{}");
}

type KeysOf<T, V> = { [K in keyof T]: T[K] extends V ? K : never }[keyof T];

/** A form's values. Only those that a person has changed are stored. */
export class KeptForm<T extends object> {
  constructor(
    private readonly name: string,
    private readonly initial: T,
    /** These are stored with the first change, since their defaults can move. */
    private readonly pinned: (keyof T)[] = [],
  ) {}

  /** Read afresh each time, since a key can be pressed before the next frame is drawn. */
  get values(): T {
    return { ...this.initial, ...kept<Partial<T>>(this.name) };
  }

  get isTouched(): boolean {
    return kept(this.name) !== undefined;
  }

  set(changes: Partial<T>): void {
    const pinned = Object.fromEntries(this.pinned.map((key) => [key, this.initial[key]]));
    keep(this.name, { ...pinned, ...kept<Partial<T>>(this.name), ...changes });
  }

  clear(): void {
    keep(this.name, undefined);
  }

  /** The props of a text field or a select. */
  text(key: KeysOf<T, string>) {
    return {
      value: this.values[key] as string,
      onInput: (event: Event) => this.set({ [key]: typed(event) } as Partial<T>),
    };
  }

  tick(key: KeysOf<T, boolean>) {
    return {
      checked: this.values[key] as boolean,
      onTick: (checked: boolean) => this.set({ [key]: checked } as Partial<T>),
    };
  }
}

export function typed(event: Event): string {
  return (event.target as HTMLInputElement).value;
}
