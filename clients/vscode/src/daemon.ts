/** Finds the daemon or starts it, and keeps one connection to it. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import {
  type Address,
  type Client,
  ConnectionFailed,
  type ConnectionState,
  connect,
  followOverview,
  Inbox,
  localAddress,
  Store,
  Unauthorized,
} from "pilotd-client/node";
import * as vscode from "vscode";
import WebSocket from "ws";
import { inert } from "./notices.js";

// The panel in a browser uses it too, so a failure that was seen in one is seen in both.
export const VIEWER = "panel";
const SYSTEM_STATE = "/var/lib/pilotd";

export interface Session {
  pilot: Client;
  store: Store;
  inbox: Inbox;
}

export class Daemon implements vscode.Disposable {
  /** The session, while it is connected. */
  current?: Session;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;
  private opening?: Promise<Session>;

  constructor(readonly log: vscode.LogOutputChannel) {}

  /** It starts the daemon if need be. One that stops later is not started again unasked. */
  session(): Promise<Session> {
    this.opening ??= this.open().catch((error) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  /** Looked up at each dial, since a restarted daemon may have another port. */
  async address(): Promise<Address> {
    try {
      return await localAddress();
    } catch (error) {
      if (process.env.PILOTD_STATE_DIR || error instanceof Unauthorized) throw error;
      return localAddress({ stateDir: SYSTEM_STATE }).catch(() => Promise.reject(error));
    }
  }

  readonly showError = (error: Error): void => {
    this.log.error(error.message);
    void vscode.window.showErrorMessage(inert(`pilotd: ${error.message}`));
  };

  dispose(): void {
    this.opening?.then(({ pilot }) => pilot.close()).catch(() => {});
  }

  private async open(): Promise<Session> {
    await this.address().catch((error) =>
      error instanceof Unauthorized ? undefined : this.start(),
    );
    let session: Session | undefined;
    const onState = (state: ConnectionState) => {
      this.current = state === "connected" ? session : undefined;
      if (state === "lost") {
        session?.inbox.close();
        session?.pilot.close();
        this.opening = undefined;
      }
      this.changed.fire();
    };
    const options = { WebSocket, name: "vscode", viewer: VIEWER, onState };
    // A daemon that is being upgraded, or a laptop that sleeps, can be away for long.
    const pilot = await connect(() => this.address(), { ...options, reconnectTimeout: 86_400 });
    const store = new Store();
    const note = (error: Error) => this.log.warn(error.message);
    const inbox = new Inbox(pilot, store, note);
    try {
      await followOverview(pilot, store, note);
      await inbox.refresh();
    } catch (error) {
      inbox.close();
      pilot.close();
      throw error;
    }
    session = { pilot, store, inbox };
    store.onChange(() => this.changed.fire());
    onState("connected");
    return session;
  }

  /** As `session`, and it also starts a daemon that has stopped since. */
  async wake(): Promise<Session> {
    if (this.opening && !this.current) {
      await this.opening;
      await this.address().catch(() => this.start());
    }
    return this.session();
  }

  private async start(): Promise<void> {
    const configured = vscode.workspace.getConfiguration("pilotd").get<string>("pilotctl");
    // A remote window's PATH often lacks the folder that pipx and uv install into.
    const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local/bin")];
    const found = folders
      .filter(isAbsolute)
      .map((folder) => join(folder, "pilotctl"))
      .find(existsSync);
    const pilotctl = configured?.replace(/^~(?=\/)/, homedir()) || found;
    if (!pilotctl) {
      const advice = "Install pilotd on this machine, or set pilotd.pilotctl.";
      throw new ConnectionFailed(`No daemon is running, and pilotctl was not found. ${advice}`);
    }
    this.log.info(`Running ${pilotctl} daemon start`);
    await promisify(execFile)(pilotctl, ["daemon", "start"], { cwd: homedir() }).catch((error) => {
      throw new ConnectionFailed(error.stderr?.trim() || error.message);
    });
  }
}
