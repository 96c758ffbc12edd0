/** A plan's changes in the editor's own diff view. */

import { join } from "node:path";
import { type Plan, type PlanDiff, projectName } from "pilotd-client";
import * as vscode from "vscode";
import type { Daemon } from "./daemon.js";
import { inert } from "./notices.js";

const SCHEME = "pilotd";

export class Changes implements vscode.Disposable, vscode.TextDocumentContentProvider {
  private readonly registration = vscode.workspace.registerTextDocumentContentProvider(
    SCHEME,
    this,
  );
  /** The diff that was opened last. Only that very state is applied. */
  private shown?: { plan: Plan; diff: PlanDiff };

  constructor(private readonly daemon: Daemon) {}

  dispose(): void {
    this.registration.dispose();
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { pilot } = await this.daemon.session();
    const wanted = { ...JSON.parse(uri.query), path: uri.path.slice(1), length: 1 << 19 };
    let text = "";
    for (let offset: number | null = 0; offset !== null; ) {
      const piece = await pilot.plan.read_file({ ...wanted, offset });
      if (piece.encoding !== "utf-8" || piece.content.includes("\0")) {
        return `This file of ${piece.size} bytes is not UTF-8 text (${wanted.side} the changes).`;
      }
      [text, offset] = [text + piece.content, piece.next_offset as number | null];
    }
    return text;
  }

  async review(planId?: string): Promise<void> {
    const { pilot } = await this.daemon.wake();
    const plan_id = planId ?? (await this.choose());
    if (!plan_id) return;
    const [plan, diff] = [await pilot.plan.get({ plan_id }), await pilot.plan.diff({ plan_id })];
    const version = (path: string, side: string) => {
      const query = JSON.stringify({ plan_id, snapshot: diff.snapshot, side });
      return vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query });
    };
    const files = diff.files.map(({ path, status }) => [
      vscode.Uri.file(join(plan.workspace, path)),
      status === "added" ? undefined : version(path, "before"),
      status === "deleted" ? undefined : version(path, "after"),
    ]);
    await vscode.commands.executeCommand("vscode.changes", plan.title, files);
    const shown = plan.actions.includes("apply") ? { plan, diff } : undefined;
    this.shown = shown;
    await vscode.commands.executeCommand("setContext", "pilotd.isReviewing", Boolean(shown));
    if (shown && (await vscode.window.showInformationMessage(inert(question(plan)), "Apply"))) {
      await this.apply(shown, true);
    }
  }

  /** `isNamed` says that the person has just agreed to a question that named the plan. */
  async apply(shown = this.shown, isNamed = false): Promise<void> {
    if (!shown) return;
    const { pilot } = await this.daemon.wake();
    const { id: plan_id, workspace, warnings: ofPlan } = shown.plan;
    const { files, total_files, snapshot } = shown.diff;
    const paths = new Set(files.map(({ path }) => join(workspace, path)));
    const unsaved = vscode.workspace.textDocuments.filter(
      (one) => one.isDirty && paths.has(one.uri.fsPath),
    );
    if (unsaved.length) {
      const names = unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)).join(", ");
      throw new Error(`Nothing was applied. Save or revert ${names} first.`);
    }
    const warnings = new Set([...ofPlan, ...(await pilot.plan.diff({ plan_id })).warnings]);
    if (total_files > files.length)
      warnings.add(`Only ${files.length} of ${total_files} files were shown.`);
    if (warnings.size || !isNamed) {
      const options = { modal: true, detail: [...warnings].join("\n\n") };
      if (!(await vscode.window.showWarningMessage(inert(question(shown.plan)), options, "Apply")))
        return;
    }
    await pilot.plan.apply({ plan_id, snapshot });
    if (this.shown === shown) {
      this.shown = undefined;
      await vscode.commands.executeCommand("setContext", "pilotd.isReviewing", false);
    }
    void vscode.window.showInformationMessage("The changes are applied.");
  }

  private async choose(): Promise<string | undefined> {
    const { store } = await this.daemon.session();
    const choices = [...store.plans.values()]
      .filter(({ changes }) => changes === "pending")
      .map(({ id, title, workspace }) => ({ id, label: title, description: workspace }));
    if (!choices.length) throw new Error("No plan has changes that wait for a review.");
    return (choices.length === 1 ? choices[0] : await vscode.window.showQuickPick(choices))?.id;
  }
}

function question({ title, workspace }: Plan): string {
  return `Apply “${title}” to ${projectName(workspace)}?`;
}
