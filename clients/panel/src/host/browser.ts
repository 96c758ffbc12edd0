/** The panel in a browser's tab or frame. */

import { ConnectionFailed, Unauthorized } from "pilotd-client";
import { fragmentOf, type Route, routeOf } from "../route.js";
import type { Host } from "./host.js";

const SETTINGS = ["token", "workspace", "viewer", "theme"] as const;
type Settings = Partial<Record<(typeof SETTINGS)[number], string>>;

const PREFIX = "pilotd ";
const OTHER_TABS_MS = 1500;
const ADMISSION_MS = 10_000;

export function browserHost(): Host {
  let settings: Settings = JSON.parse(tolerant(() => sessionStorage.getItem("settings")) ?? "{}");
  let shown: Route = {};

  function adopt(given: Settings): void {
    settings = { ...settings, ...given };
    tolerant(() => sessionStorage.setItem("settings", JSON.stringify(settings)));
    document.documentElement.dataset.theme = settings.theme ?? "";
  }

  function show(route: Route, replace: boolean): void {
    shown = route;
    const url = location.pathname + fragmentOf(route).replace(/^#$/, "");
    history[replace ? "replaceState" : "pushState"](null, "", url);
  }

  /** Keeps the settings for this tab, and takes them out of the address bar. */
  function takeFragment(): Route {
    const fragment = new URLSearchParams(location.hash.slice(1));
    const given = SETTINGS.filter((name) => fragment.get(name));
    adopt(Object.fromEntries(given.map((name) => [name, fragment.get(name)])));
    const route = routeOf(fragment);
    // An embedding page may change only the theme.
    show(given.length && !Object.keys(route).length ? shown : route, true);
    return shown;
  }

  /** A new tab asks the open ones for the token, so that it need not be stored for all tabs. */
  function shareSettings(): Promise<void> {
    // Any page can frame the panel, and must not get it signed in that way.
    if (window.top !== window) return Promise.resolve();
    const tabs = new BroadcastChannel("pilotd");
    return new Promise((resolve) => {
      tabs.onmessage = ({ data }: MessageEvent<Settings | "ask">) => {
        if (data === "ask") return settings.token && tabs.postMessage(settings);
        if (!settings.token) adopt({ ...data, ...settings });
        resolve();
      };
      if (settings.token) return resolve();
      tabs.postMessage("ask");
      setTimeout(resolve, OTHER_TABS_MS);
    });
  }

  return {
    wayIn: "Open the panel with pilotctl panel.",
    async open(listener) {
      const route = takeFragment();
      await shareSettings();
      const { token, viewer } = settings;
      addEventListener("hashchange", () => {
        const next = takeFragment();
        if (settings.token !== token || settings.viewer !== viewer) location.reload();
        else listener.onRoute(next);
      });
      addEventListener("storage", ({ key }) => {
        if (key?.startsWith(PREFIX)) listener.onKept(key.slice(PREFIX.length));
      });
      return route;
    },
    async address() {
      const { token } = settings;
      if (!token) throw new Unauthorized("This page has no token.");
      if (!/^[\w.~+-]+$/.test(token)) throw new Unauthorized("This page's token is malformed.");
      await requireAdmission(token);
      const path = location.pathname.replace(/panel$/, "");
      return { url: location.origin.replace(/^http/, "ws") + path, token };
    },
    setting: (name) => settings[name],
    show,
    reload: () => location.reload(),
    load: (name) => tolerant(() => localStorage.getItem(PREFIX + name)) ?? undefined,
    store(name, text) {
      tolerant(() =>
        text ? localStorage.setItem(PREFIX + name, text) : localStorage.removeItem(PREFIX + name),
      );
    },
    storedNames: () =>
      (tolerant(() => Object.keys(localStorage)) ?? [])
        .filter((key) => key.startsWith(PREFIX))
        .map((key) => key.slice(PREFIX.length)),
  };
}

/** A browser does not say why a handshake was refused. */
async function requireAdmission(token: string): Promise<void> {
  const { origin } = location;
  const response = await fetch(`panel/admission?${new URLSearchParams({ origin })}`, {
    headers: { Authorization: `Bearer ${token}` },
    cache: "no-store",
    signal: AbortSignal.timeout(ADMISSION_MS),
  }).catch(() => {
    throw new ConnectionFailed("The daemon does not answer.");
  });
  if (response.status === 401) throw new Unauthorized("The token is wrong, or has been revoked.");
  if (response.status === 403) {
    const advice = `Add "${origin}" to allowed_origins in its config.`;
    throw new Unauthorized(`The daemon refuses this page's origin. ${advice}`);
  }
}

/** A browser may deny storage to a frame, and then things last until a reload. */
function tolerant<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}
