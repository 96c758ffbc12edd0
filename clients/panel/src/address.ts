/** What the URL's fragment tells the page. A fragment is never sent to a server. */

export interface Subject {
  kind: "run" | "plan";
  id: string;
}

const SETTINGS = ["token", "workspace", "viewer", "theme"] as const;
type Setting = (typeof SETTINGS)[number] | "layout";

// A browser may deny storage to a frame, and then these last until a reload.
const kept = new Map<Setting, string>();

export function setting(name: Setting): string | undefined {
  try {
    return kept.get(name) ?? sessionStorage.getItem(name) ?? undefined;
  } catch {
    return undefined;
  }
}

export function keep(name: Setting, value: string): void {
  kept.set(name, value);
  try {
    sessionStorage.setItem(name, value);
  } catch {
    // It is in `kept`.
  }
}

/** Keeps the settings for this tab, and takes them out of the address bar. */
export function takeFragment(): Subject | undefined {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of SETTINGS) {
    const value = given.get(name);
    if (value) keep(name, value);
  }
  document.documentElement.dataset.theme = setting("theme") ?? "";
  const kind = (["run", "plan"] as const).find((name) => given.get(name));
  const subject = kind && { kind, id: given.get(kind) ?? "" };
  showInAddress(subject);
  return subject;
}

export function showInAddress(subject: Subject | undefined): void {
  const fragment = subject ? `#${new URLSearchParams({ [subject.kind]: subject.id })}` : "";
  history.replaceState(null, "", location.pathname + fragment);
}

export function socketUrl(): string {
  return location.origin.replace(/^http/, "ws") + location.pathname.replace(/panel$/, "");
}
