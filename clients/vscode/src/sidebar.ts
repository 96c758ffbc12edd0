/** The panel in the sidebar. Its frames pass through here, so it needs no port, origin or token. */

import { createHash } from "node:crypto";
import * as vscode from "vscode";
import WebSocket from "ws";
import type { FromPanel, ToPanel } from "../../panel/src/host/messages.js";
import type { Route } from "../../panel/src/route.js";
import { type Daemon, VIEWER } from "./daemon.js";

export class Sidebar implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  /** What waits for the page to be ready. Undefined once it is. */
  private waiting?: ToPanel[] = [];
  /** Null while it is being dialled. */
  private readonly sockets = new Map<number, WebSocket | null>();
  private loads = 0;

  constructor(
    private readonly home: vscode.Uri,
    private readonly daemon: Daemon,
  ) {}

  async resolveWebviewView(view: vscode.WebviewView): Promise<void> {
    this.view = view;
    view.webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [] };
    view.webview.onDidReceiveMessage((message) =>
      this.receive(message).catch(this.daemon.showError),
    );
    view.onDidDispose(() => {
      this.reset();
      this.view = undefined;
    });
    await this.load(view);
  }

  show(route: Route): Promise<void> {
    return this.reveal({ type: "show", route });
  }

  proposeGoal(text: string, workspace: string): Promise<void> {
    return this.reveal({ type: "goal", text, workspace });
  }

  private async reveal(message: ToPanel): Promise<void> {
    await vscode.commands.executeCommand("pilotd.panel.focus");
    if (this.waiting) this.waiting.push(message);
    else this.post(message);
  }

  private async load({ webview }: vscode.WebviewView): Promise<void> {
    const file = await vscode.workspace.fs.readFile(
      vscode.Uri.joinPath(this.home, "dist/panel.html"),
    );
    const page = new TextDecoder().decode(file);
    const hashOf = (tag: string) => {
      const [, source = ""] = new RegExp(`<${tag}>(.*?)</${tag}>`, "s").exec(page) ?? [];
      return `'sha256-${createHash("sha256").update(source).digest("base64")}'`;
    };
    const policy = [
      "default-src 'none'",
      `script-src ${hashOf("script")}`,
      `style-src ${hashOf("style")}`,
      "img-src data:",
      "base-uri 'none'",
      "form-action 'none'",
      "require-trusted-types-for 'script'",
    ];
    const meta = `<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">`;
    // The editor reloads a page only if its text is another.
    webview.html = `${page.replace("<head>", `<head>${meta}`)}<!-- ${++this.loads} -->`;
  }

  private async receive(message: FromPanel): Promise<void> {
    switch (message.type) {
      case "ready": {
        const waiting = this.waiting ?? [];
        this.reset();
        this.waiting = waiting;
        await this.daemon.wake().catch(this.daemon.showError);
        const workspace = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
        this.post({ type: "settings", viewer: VIEWER, workspace });
        this.waiting = undefined;
        for (const one of waiting) this.post(one);
        return;
      }
      case "reload":
        return this.view && this.load(this.view);
      case "seen":
        return this.daemon.current?.inbox.refresh();
      case "diff":
        return vscode.commands.executeCommand("pilotd.reviewChanges", message.plan_id);
      case "dial":
        return this.dial(message.socket);
      case "frame":
        return this.sockets.get(message.socket)?.send(message.data);
      case "hang up":
        this.sockets.get(message.socket)?.terminate();
        this.sockets.delete(message.socket);
        return this.post({ type: "socket", socket: message.socket, event: "close" });
    }
  }

  private async dial(socket: number): Promise<void> {
    const { loads } = this;
    const tell = (event: string, fields = {}) =>
      loads === this.loads && this.post({ type: "socket", socket, event, ...fields });
    this.sockets.set(socket, null);
    try {
      const { url, token, socketOptions } = await this.daemon.address();
      if (loads !== this.loads || !this.sockets.has(socket)) return;
      const real = new WebSocket(url, ["pilotd", `bearer.${token}`], socketOptions);
      this.sockets.set(socket, real);
      real.on("open", () => tell("open"));
      real.on("message", (data) => tell("message", { data: String(data) }));
      real.on("error", ({ message }) => tell("error", { message }));
      real.on("close", (code) => {
        if (this.sockets.get(socket) === real) this.sockets.delete(socket);
        tell("close", { code });
      });
    } catch (error) {
      this.sockets.delete(socket);
      tell("error", { message: (error as Error).message });
      tell("close");
    }
  }

  /** The page has gone, or begun again. */
  private reset(): void {
    this.loads++;
    for (const socket of this.sockets.values()) socket?.terminate();
    this.sockets.clear();
    this.waiting = [];
  }

  private post(message: ToPanel): void {
    void this.view?.webview.postMessage(message);
  }
}
