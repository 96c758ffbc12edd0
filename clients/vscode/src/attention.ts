/** The count in the status bar, and a notification for each new request. */

import { type Pending, projectName, RpcError } from "pilotd-client";
import * as vscode from "vscode";
import type { Daemon, Session } from "./daemon.js";
import { inert } from "./notices.js";
import type { Sidebar } from "./sidebar.js";

// A notification shows a short line whole. Anything longer must be read in the panel.
const SHORT_LINE = /^[\x20-\x7e]{1,150}$/;
const PAUSE_MS = 100;

export class Attention implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem(
    "pilotd",
    vscode.StatusBarAlignment.Left,
  );
  private readonly listening: vscode.Disposable;
  /** Undefined until the first reading, whose entries are only counted. */
  private known?: Set<string>;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly daemon: Daemon,
    private readonly sidebar: Sidebar,
  ) {
    Object.assign(this.item, { name: "pilotd", command: "pilotd.show" });
    this.listening = daemon.onChange(() => {
      this.timer ??= setTimeout(() => this.update(), PAUSE_MS);
    });
    this.update();
    this.item.show();
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.listening.dispose();
    this.item.dispose();
  }

  private update(): void {
    const { item, daemon } = this;
    const session = daemon.current;
    const entries = session?.inbox.entries() ?? [];
    this.timer = undefined;
    item.text = session ? `$(bell) pilotd: ${entries.length}` : "$(debug-disconnect) pilotd";
    item.tooltip = session ? "What waits for you" : "The daemon is not connected";
    item.backgroundColor = entries.length
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    if (!session) return;
    for (const entry of entries.filter(({ id }) => this.known && !this.known.has(id))) {
      this.notify(session, entry).catch(daemon.showError);
    }
    this.known = new Set(entries.map(({ id }) => id));
  }

  private async notify({ pilot, store, inbox }: Session, entry: Pending): Promise<void> {
    const { kind, plan_id, run_id, permission_id, step_id } = entry;
    const others = inbox.entries().flatMap((one) => one.workspace ?? []);
    const project = projectName(entry.workspace ?? "", others);
    const request = store.permissions.get(permission_id ?? "");
    const subject = request && (request.detail.command ?? request.detail.address);
    const isWhole = subject && SHORT_LINE.test(subject) && !subject.includes("](");
    const canAnswer =
      isWhole && request.options.filter((one) => one.decision === "allow").length === 1;
    const title = inbox.subjectOf(entry)?.title.slice(0, 80);
    const named = ["approval", "changes", "failed"].includes(kind) ? "" : `${title}: `;
    const text = canAnswer ? `Allow ${request.kind}: ${subject}` : entry.message.slice(0, 300);
    const buttons =
      kind === "changes" && plan_id ? ["Review"] : canAnswer ? ["Allow", "Deny", "Open"] : ["Open"];
    const chosen = await vscode.window.showInformationMessage(
      inert(`[${project}] ${named}${text}`),
      ...buttons,
    );
    if (chosen === "Review") await vscode.commands.executeCommand("pilotd.reviewChanges", plan_id);
    else if (chosen === "Open")
      await this.sidebar.show(plan_id ? { plan: plan_id, step: step_id } : { run: run_id });
    else if (chosen && permission_id) {
      const decision = chosen === "Allow" ? "allow" : "deny";
      await pilot.permission.decide({ permission_id, decision }).catch((error) => {
        // A notification cannot be taken back when someone else answers.
        if (!(error instanceof RpcError && error.kind === "already_settled")) throw error;
        void vscode.window.showInformationMessage(inert(error.message));
      });
    }
  }
}
