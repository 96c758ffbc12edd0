/** What every part draws from: the client, the store, and what this viewer has open. */

import {
  type Client,
  ConnectionFailed,
  type ConnectionState,
  type Following,
  followPlan,
  followRun,
  type Plan,
  type Run,
  Store,
} from "pilotd-client";
import { type Subject, showInAddress } from "./address.js";

export type Drawer = "runs" | "details";

/** Below this width the drawers lie over the page. The style sheet has the same number. */
export const NARROW = matchMedia("(max-width: 760px)");

export class Panel {
  readonly store = new Store();
  readonly drawers = { runs: !NARROW.matches, details: false };
  connection: ConnectionState = "connected";
  subject?: Subject;
  /** Whether the subject has been read. */
  ready = false;
  problem?: string;
  /** A selector to focus after the next frame. */
  focusNext?: string;
  private readonly busy = new Set<string>();
  private readonly unfolded = new Set<string>();
  private readonly memos = new Map<string, unknown>();
  private leave = Promise.resolve(() => {});

  constructor(
    readonly pilot: Client,
    readonly redraw: () => void,
  ) {
    this.store.onChange(redraw);
  }

  get run(): Run | undefined {
    return this.subject?.kind === "run" ? this.store.runs.get(this.subject.id) : undefined;
  }

  get plan(): Plan | undefined {
    return this.subject?.kind === "plan" ? this.store.plans.get(this.subject.id) : undefined;
  }

  /** With no subject, the form that starts something is shown. */
  show(subject?: Subject): void {
    if (NARROW.matches) this.drawers.runs = this.drawers.details = false;
    this.redraw();
    if (subject && subject.id === this.subject?.id && this.ready) return;
    Object.assign(this, { subject, ready: false, problem: undefined });
    this.memos.clear();
    this.unfolded.clear();
    showInAddress(subject);
    this.followSubject();
  }

  followSubject(): void {
    const { subject } = this;
    // In turn, so that leaving a run cannot drop what coming back to it has read.
    this.leave = this.leave.then(async (leave) => {
      leave();
      const following = subject && subject === this.subject && (await this.follow(subject));
      return () => {
        if (following) following.close();
        if (subject) this.store.forgetItems(subject.id);
      };
    });
  }

  toggleDrawer(name: Drawer): void {
    const open = !this.drawers[name];
    if (NARROW.matches) this.drawers.runs = this.drawers.details = false;
    this.drawers[name] = open;
    this.focusNext = open ? `#${name} [aria-current=true], #${name}` : `[aria-controls=${name}]`;
    this.redraw();
  }

  /** Runs one call of a name at a time, and shows its error. */
  act(name: string, work: () => Promise<unknown>): void {
    if (this.busy.has(name)) return;
    this.busy.add(name);
    this.problem = undefined;
    this.redraw();
    work()
      .catch(this.report)
      .finally(() => {
        this.busy.delete(name);
        this.redraw();
      });
  }

  isBusy(name: string): boolean {
    return this.busy.has(name);
  }

  readonly report = (error: Error): void => {
    this.problem = error.message;
    this.redraw();
  };

  isUnfolded(name: string): boolean {
    return this.unfolded.has(name);
  }

  fold(name: string): void {
    if (!this.unfolded.delete(name)) this.unfolded.add(name);
    this.redraw();
  }

  /** A part's own state, which lasts until another subject is shown. */
  memo<T>(name: string, make: () => T): T {
    if (!this.memos.has(name)) this.memos.set(name, make());
    return this.memos.get(name) as T;
  }

  /** Something that has no events. It is read when first drawn, and when `version` changes. */
  read<T>(name: string, version: unknown, read: () => Promise<T>): { value?: T; error?: string } {
    const held = this.memo<{ version?: unknown; reading?: boolean; value?: T; error?: string }>(
      name,
      () => ({}),
    );
    if (held.version !== version && !held.reading) {
      Object.assign(held, { version, reading: true });
      const settle = (outcome: object) => {
        Object.assign(held, { reading: false, value: undefined, error: undefined }, outcome);
        this.redraw();
      };
      read().then(
        (value) => settle({ value }),
        (error) => settle({ error: error.message }),
      );
    }
    return held;
  }

  private async follow(subject: Subject): Promise<Following | undefined> {
    try {
      const follow = subject.kind === "run" ? followRun : followPlan;
      const following = await follow(this.pilot, this.store, subject.id, this.report);
      this.ready = subject === this.subject;
      this.redraw();
      return following;
    } catch (error) {
      // A subject that only could not be reached is followed again once the daemon is back.
      if (subject === this.subject && !(error instanceof ConnectionFailed)) this.show();
      this.report(error as Error);
      return undefined;
    }
  }
}
