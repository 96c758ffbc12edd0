/** "Plan this": the selected code becomes the start of a goal. */

import * as vscode from "vscode";
import type { Sidebar } from "./sidebar.js";

export async function planThis(sidebar: Sidebar): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const folder = editor && vscode.workspace.getWorkspaceFolder(editor.document.uri);
  if (!editor || !folder) throw new Error("Open a file of one of this window's folders first.");
  const { document, selection } = editor;
  const prompt = "What should be done with this?";
  const goal = await vscode.window.showInputBox({
    title: "Plan this",
    prompt,
    ignoreFocusOut: true,
  });
  if (goal === undefined) return;
  const path = vscode.workspace.asRelativePath(document.uri, false);
  const code = document.getText(selection).replace(/\n$/, "");
  const first = selection.start.line + 1;
  const fence = "`".repeat(Math.max(2, ...(code.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  const quoted = `In ${path}, from line ${first}:\n${fence}${document.languageId}\n${code}\n${fence}`;
  await sidebar.proposeGoal(
    `${goal}\n\n${code ? quoted : `In ${path}.`}`.trim(),
    folder.uri.fsPath,
  );
}
