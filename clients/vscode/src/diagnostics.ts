/** Lends agents the editor's errors and warnings, as the tool `vscode_diagnostics`. */

import { isAbsolute, relative, resolve } from "node:path";
import type { Client, Loan, ToolCall } from "pilotd-client";
import * as vscode from "vscode";
import type { Daemon } from "./daemon.js";

const MOST = 200;
const TOOL = {
  host: "vscode",
  name: "diagnostics",
  description:
    "The errors and warnings that the user's editor shows. They are about the user's own files, " +
    "so they do not cover changes that were made in a plan's copy.",
  input_schema: {
    type: "object",
    properties: { path: { type: "string", description: "A file or a folder. Default: all." } },
  },
  writes: false,
};

/** Each folder has a loan of its own, so a run sees only its own project's. */
export function lendDiagnostics(daemon: Daemon): vscode.Disposable {
  const loans = new Map<string, Promise<Loan | undefined>>();
  let lender: Client | undefined;
  const update = () => {
    const pilot = daemon.current?.pilot;
    if (!pilot) return;
    if (pilot !== lender) loans.clear();
    lender = pilot;
    const folders = vscode.workspace.workspaceFolders?.map(({ uri }) => uri.fsPath) ?? [];
    for (const [folder, loan] of loans) {
      if (folders.includes(folder)) continue;
      loans.delete(folder);
      void loan.then((made) => made?.close());
    }
    for (const workspace of folders.filter((folder) => !loans.has(folder))) {
      const loan = pilot.lend({ ...TOOL, workspace }, (call) => diagnosticsIn(workspace, call));
      loans.set(
        workspace,
        loan.catch((error) => void daemon.log.warn(error.message)),
      );
    }
  };
  return vscode.Disposable.from(
    daemon.onChange(update),
    vscode.workspace.onDidChangeWorkspaceFolders(update),
  );
}

function diagnosticsIn(folder: string, call: ToolCall): string {
  const wanted = resolve(folder, String(call.arguments.path ?? ""));
  const lines = vscode.languages
    .getDiagnostics()
    .filter(
      ([{ scheme, fsPath }]) =>
        scheme === "file" && isWithin(fsPath, folder) && isWithin(fsPath, wanted),
    )
    .flatMap(([{ fsPath }, found]) => found.map((one) => ({ path: relative(folder, fsPath), one })))
    .filter(({ one }) => one.severity <= vscode.DiagnosticSeverity.Warning)
    .sort((a, b) => a.one.severity - b.one.severity)
    .map(({ path, one: { range, severity, message } }) => {
      const place = `${path}:${range.start.line + 1}:${range.start.character + 1}`;
      return `${place}: ${vscode.DiagnosticSeverity[severity].toLowerCase()}: ${message}`;
    });
  const more = lines.length > MOST ? [`And ${lines.length - MOST} more.`] : [];
  return [...lines.slice(0, MOST), ...more].join("\n") || "There are no errors or warnings.";
}

function isWithin(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return !(way === ".." || way.startsWith("../") || isAbsolute(way));
}
