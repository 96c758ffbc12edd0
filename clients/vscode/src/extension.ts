/** Runs where the folder is, so a remote window uses the remote machine's daemon. */

import * as vscode from "vscode";
import { Attention } from "./attention.js";
import { Changes } from "./changes.js";
import { Daemon } from "./daemon.js";
import { lendDiagnostics } from "./diagnostics.js";
import { planThis } from "./selection.js";
import { Sidebar } from "./sidebar.js";

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("pilotd", { log: true });
  const daemon = new Daemon(log);
  const sidebar = new Sidebar(context.extensionUri, daemon);
  const changes = new Changes(daemon);
  const command = (name: string, run: (...given: never[]) => unknown) =>
    vscode.commands.registerCommand(`pilotd.${name}`, async (...given) => {
      try {
        await run(...(given as never[]));
      } catch (error) {
        daemon.showError(error as Error);
      }
    });
  context.subscriptions.push(
    log,
    daemon,
    changes,
    new Attention(daemon, sidebar),
    lendDiagnostics(daemon),
    vscode.window.registerWebviewViewProvider("pilotd.panel", sidebar, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    command("show", () => sidebar.show({})),
    command("planThis", () => planThis(sidebar)),
    command("reviewChanges", (planId?: string) => changes.review(planId)),
    command("applyChanges", () => changes.apply()),
  );
  // A person who has not asked for anything yet is told only through the status bar.
  daemon.session().catch((error) => log.error(error.message));
}
