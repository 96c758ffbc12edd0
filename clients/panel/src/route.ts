/** What the page shows. It is the URL's fragment, which is never sent to a server. */

const NAMES = [
  ...["view", "run", "plan", "tab", "step", "skill", "scope", "profile", "schedule"],
  ...["q", "project", "kind", "status", "since"],
] as const;

export type Route = Partial<Record<(typeof NAMES)[number], string | null>>;

export function routeOf(fragment: URLSearchParams): Route {
  return Object.fromEntries(
    NAMES.flatMap((name) => (fragment.get(name) ? [[name, fragment.get(name)]] : [])),
  );
}

export function fragmentOf(route: Route): string {
  const given = NAMES.flatMap((name) => (route[name] ? [[name, route[name]]] : []));
  return `#${new URLSearchParams(given)}`;
}

/** Routes with the same page differ only in a tab, a step or a filter. */
export function pageOf({ run, plan, view, skill, schedule }: Route): string {
  return run || plan || [view, skill, schedule].join();
}
