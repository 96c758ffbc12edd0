/** What differs between a browser's tab and an editor's sidebar. */

import type { Address, SocketConstructor } from "pilotd-client";
import type { Route } from "../route.js";

export interface Listener {
  onRoute(route: Route): void;
  /** Text for the goal of a new plan. */
  onGoal(text: string, workspace: string): void;
  /** Another tab has changed what is kept under a name. */
  onKept(name: string): void;
}

export interface Host {
  /** What to tell a person whom the daemon refuses. */
  wayIn: string;
  WebSocket?: SocketConstructor;
  /** Resolves with the first route, once the settings are known. */
  open(listener: Listener): Promise<Route>;
  /** Throws `Unauthorized` with the cause, if the daemon would refuse. */
  address(): Promise<Address>;
  setting(name: "workspace" | "viewer"): string | undefined;
  show(route: Route, replace: boolean): void;
  /** Where there is no Back button of the host's own. */
  back?: { isPossible(): boolean; go(): void };
  reload(): void;
  load(name: string): string | undefined;
  store(name: string, text: string | undefined): void;
  storedNames(): string[];
  /** A failure was marked as seen, which makes no event. */
  noteSeen?(): void;
  openDiff?(plan_id: string): void;
}
