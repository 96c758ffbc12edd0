/** The panel in VS Code's sidebar. The extension passes its frames on to the daemon. */

import type { SocketConstructor } from "pilotd-client";
import type { Route } from "../route.js";
import type { Host } from "./host.js";
import type { FromPanel, ToPanel } from "./messages.js";

interface State {
  routes: Route[];
  kept: Record<string, string>;
}

export interface Webview {
  postMessage(message: FromPanel): void;
  getState(): State | undefined;
  setState(state: State): void;
}

const ROUTES_KEPT = 50;

export function editorHost(webview: Webview): Host {
  const state = webview.getState() ?? { routes: [{}], kept: {} };
  const sockets = new Map<number, EventTarget>();
  let settings: { workspace?: string; viewer?: string } = {};
  let onRoute = (_: Route) => {};
  let lastSocket = 0;

  class RelayedSocket extends EventTarget {
    private readonly socket = ++lastSocket;

    constructor() {
      super();
      sockets.set(this.socket, this);
      webview.postMessage({ type: "dial", socket: this.socket });
    }

    send(data: string): void {
      webview.postMessage({ type: "frame", socket: this.socket, data });
    }

    close(): void {
      webview.postMessage({ type: "hang up", socket: this.socket });
    }
  }

  function show(route: Route, replace: boolean): void {
    state.routes = [...state.routes.slice(-ROUTES_KEPT, replace ? -1 : undefined), route];
    webview.setState(state);
  }

  return {
    wayIn: "The extension's output channel, pilotd, says more.",
    WebSocket: RelayedSocket as unknown as SocketConstructor,
    open: (listener) =>
      new Promise((resolve) => {
        onRoute = listener.onRoute;
        addEventListener("message", ({ data: message, origin }: MessageEvent<ToPanel>) => {
          if (origin !== window.origin) return;
          if (message.type === "socket") {
            const { socket, event, data, code } = message;
            const fields = { data, code, message: message.message };
            sockets.get(socket)?.dispatchEvent(Object.assign(new Event(event), fields));
            if (event === "close") sockets.delete(socket);
          } else if (message.type === "settings") {
            settings = message;
            resolve(state.routes.at(-1) ?? {});
          } else if (message.type === "goal") listener.onGoal(message.text, message.workspace);
          else if (message.type === "show") {
            show(message.route, false);
            onRoute(message.route);
          }
        });
        webview.postMessage({ type: "ready" });
      }),
    address: async () => ({ url: "the editor", token: "relayed" }),
    setting: (name) => settings[name],
    show,
    reload: () => webview.postMessage({ type: "reload" }),
    back: {
      isPossible: () => state.routes.length > 1,
      go() {
        state.routes.pop();
        webview.setState(state);
        onRoute(state.routes.at(-1) ?? {});
      },
    },
    load: (name) => state.kept[name],
    store(name, text) {
      if (text) state.kept[name] = text;
      else delete state.kept[name];
      webview.setState(state);
    },
    storedNames: () => Object.keys(state.kept),
    noteSeen: () => webview.postMessage({ type: "seen" }),
    openDiff: (plan_id) => webview.postMessage({ type: "diff", plan_id }),
  };
}
