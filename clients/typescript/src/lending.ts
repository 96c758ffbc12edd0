/** Tools on loan to the daemon's runs, which are registered again after a lost connection. */

import type { Connection } from "./connection.js";
import { LinkLost, RpcError } from "./errors.js";
import type { LentTool, Params } from "./generated.js";
import { type Link, type ToolHandler, toolKey } from "./link.js";

const RETRY_MS = 5000;

/** A tool that is on offer until it is closed, or its client is. */
export class Loan {
  tool!: LentTool;
  private link?: Link;
  private closed = false;

  constructor(
    private readonly connection: Connection,
    private readonly params: Params<"tool.register">,
    private readonly handler: ToolHandler,
  ) {}

  async register(): Promise<void> {
    while (!this.closed) {
      const link = await this.connection.link();
      if (this.closed) return;
      try {
        await link.request("tool.register", this.params, (tool) => this.adopt(link, tool));
        if (this.closed) await this.close();
        return;
      } catch (error) {
        if (!(error instanceof LinkLost)) throw error;
      }
    }
  }

  async close(): Promise<void> {
    const { link, tool } = this;
    this.closed = true;
    this.link = undefined;
    if (!link) return;
    link.tools.delete(toolKey(tool));
    try {
      const { host, name, workspace } = tool;
      await link.request("tool.unregister", { host, name, workspace });
    } catch (error) {
      if (!(error instanceof LinkLost || error instanceof RpcError)) throw error;
    }
  }

  private adopt(link: Link, tool: LentTool): void {
    this.tool = tool;
    this.link = link;
    link.tools.set(toolKey(tool), this.handler);
    link.onLoss.add(() => void this.renew());
  }

  private async renew(): Promise<void> {
    while (!this.connection.closed) {
      try {
        return await this.register();
      } catch {
        // The daemon may be down for long, or still hold the tool for the lost connection.
        await this.connection.pause(RETRY_MS);
      }
    }
  }
}
