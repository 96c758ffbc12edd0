/** What the panel and the VS Code extension tell each other. The token stays in the extension. */

import type { Route } from "../route.js";

export type FromPanel =
  | { type: "ready" | "reload" | "seen" }
  | { type: "diff"; plan_id: string }
  | { type: "dial" | "hang up"; socket: number }
  | { type: "frame"; socket: number; data: string };

export type ToPanel =
  | { type: "settings"; workspace?: string; viewer: string }
  | { type: "show"; route: Route }
  | { type: "goal"; text: string; workspace: string }
  | {
      type: "socket";
      socket: number;
      event: string;
      data?: string;
      code?: number;
      message?: string;
    };
