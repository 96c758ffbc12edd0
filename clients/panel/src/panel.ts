/** What every part draws from: the client, the store, and what this viewer has open. */

import {
  type Client,
  ConnectionFailed,
  type ConnectionState,
  type Inbox,
  type Method,
  type Pending,
  type Plan,
  projectName,
  type Run,
  SCOPES,
  Store,
} from "pilotd-client";
import { browserHost } from "./host/browser.js";
import { editorHost, type Webview } from "./host/editor.js";
import type { Host } from "./host/host.js";
import { fragmentOf, pageOf, type Route } from "./route.js";

declare const acquireVsCodeApi: (() => Webview) | undefined;

export type Drawer = "runs" | "details";

export interface Confirmation {
  title: string;
  text: string;
  verb: string;
}

export function discardingEdits(text: string): Confirmation {
  return { title: "Discard your edits?", text, verb: "Discard them" };
}

/** Below this width the drawers lie over the page. The style sheet has the same number. */
export const NARROW = matchMedia("(max-width: 760px)");

class Panel {
  readonly host: Host =
    typeof acquireVsCodeApi === "function" ? editorHost(acquireVsCodeApi()) : browserHost();
  readonly store = new Store();
  readonly drawers = { runs: !NARROW.matches, details: false };
  pilot!: Client;
  inbox!: Inbox;
  redraw = () => {};
  connection: ConnectionState = "connected";
  /** Why the daemon refuses this page. */
  refusal?: string;
  /** Rises when all must be read again, as after a connection that was given up. */
  epoch = 0;
  route: Route = {};
  /** The inbox's entries, as of this frame. */
  needs: Pending[] = [];
  /** The folders of all known work, the latest first, as of this frame. */
  projects: string[] = [];
  problem?: string;
  confirming?: Confirmation & { answer(yes: boolean): void };
  /** A selector to focus after the next frame. */
  focusNext?: string;
  private readonly busy = new Set<string>();
  private readonly folds = new Map<string, boolean>();

  get run(): Run | undefined {
    return this.store.runs.get(this.route.run ?? "");
  }

  get plan(): Plan | undefined {
    return this.route.run ? undefined : this.store.plans.get(this.route.plan ?? "");
  }

  /** Works out once what many parts of a frame need. */
  beginFrame(): void {
    const { runs, plans } = this.store;
    this.needs = this.inbox.entries();
    const work = [...plans.values(), ...[...runs.values()].filter((run) => !run.plan_id)];
    this.projects = [...new Set(newestFirst(work).flatMap((one) => folderOf(one) ?? []))];
  }

  projectOf(work: Run | Plan): string {
    const folder = folderOf(work);
    return folder ? this.nameOf(folder) : "no project";
  }

  /** The folder that a form offers first. */
  get usualFolder(): string {
    return this.host.setting("workspace") ?? this.projects[0] ?? "";
  }

  nameOf(folder: string): string {
    return projectName(folder, this.projects);
  }

  /** The daemon takes only absolute paths. */
  expanded(path: string): string {
    return path.trim().replace(/^~(?=\/|$)/, () => this.pilot.hello.home ?? "~");
  }

  /** `replace` leaves no step for Back, as suits a filter that is being typed. */
  go(route: Route, replace = false): void {
    this.host.show(route, replace || fragmentOf(route) === fragmentOf(this.route));
    this.arrive(route);
  }

  arrive(route: Route): void {
    if (NARROW.matches) this.drawers.runs = this.drawers.details = false;
    if (pageOf(route) !== pageOf(this.route)) {
      this.problem = undefined;
      this.folds.clear();
      this.confirming?.answer(false);
    }
    this.route = route;
    this.redraw();
  }

  focus(selector: string): void {
    this.focusNext = selector;
    this.redraw();
  }

  toggleDrawer(name: Drawer): void {
    const open = !this.drawers[name];
    if (NARROW.matches) this.drawers.runs = this.drawers.details = false;
    this.drawers[name] = open;
    this.focus(open ? `#${name} [aria-current=true], #${name}` : `[aria-controls=${name}]`);
  }

  /** Whether this page's token has the scopes for a method. */
  may(method: Method): boolean {
    return SCOPES[method].every((scope) => this.pilot.hello.scopes.includes(scope));
  }

  /** Whether a run or a plan allows an action now, and this token may take it. */
  allows(work: Run | Plan, action: string): boolean {
    const method = `${isPlan(work) ? "plan" : "run"}.${action}` as Method;
    return work.actions.includes(action) && this.may(method);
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

  /** As `act`, for what cannot be undone. */
  actIfConfirmed(name: string, question: Confirmation, work: () => Promise<unknown>): void {
    this.confirming = {
      ...question,
      answer: (yes) => {
        this.confirming = undefined;
        if (yes) this.act(name, work);
        this.redraw();
      },
    };
    this.redraw();
  }

  isBusy(name: string): boolean {
    return this.busy.has(name);
  }

  readonly report = (error: Error): void => {
    // A lost connection has a notice of its own.
    const isTold = error instanceof ConnectionFailed && this.connection === "lost";
    if (!isTold) this.problem = error.message;
    this.redraw();
  };

  /** Kept here, since a row of a transcript leaves the page when it scrolls away. */
  isUnfolded(name: string, atFirst = false): boolean {
    return this.folds.get(name) ?? atFirst;
  }

  setUnfolded(name: string, unfolded: boolean): void {
    this.folds.set(name, unfolded);
    this.redraw();
  }
}

export const panel = new Panel();

export function isPlan(work: Run | Plan): work is Plan {
  return "steps" in work;
}

export function routeTo(work: Run | Plan): Route {
  return isPlan(work) ? { plan: work.id } : { run: work.id };
}

/** The user's folder. A skill run can have none. */
export function folderOf(work: Run | Plan): string | undefined {
  if (isPlan(work)) return work.workspace;
  return work.workspace.startsWith(`${work.origin}/${work.id}/`) ? undefined : work.origin;
}

export function newestFirst<T extends { created_at: string }>(all: Iterable<T>): T[] {
  return [...all].sort((a, b) => (a.created_at < b.created_at ? 1 : -1));
}
