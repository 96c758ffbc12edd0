/** All plans and runs, newest first, with a search and filters. The route holds those. */

import type { Plan, Run } from "pilotd-client";
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { Button, Link } from "../controls/buttons.js";
import { options } from "../controls/fields.js";
import { Badge, ProjectLabel, Unread } from "../controls/marks.js";
import { day, daysAgo, timeOfDay, when } from "../format.js";
import { useRead } from "../hooks.js";
import { typed } from "../kept.js";
import { isPlan, newestFirst, panel, routeTo } from "../panel.js";
import type { Route } from "../route.js";
import { standingOf } from "../standing.js";

const PAGE = 15;
const FILTERS = {
  kind: ["Kind", { "": "Plans and runs", plan: "Plans", run: "Runs" }],
  status: [
    "Status",
    {
      "": "Any status",
      running: "Running",
      completed: "Completed",
      failed: "Failed",
      cancelled: "Cancelled",
    },
  ],
  since: ["Since", { "": "Any time", 0: "Today", 6: "Last 7 days", 29: "Last 30 days" }],
} as const;

export function Search() {
  const { route, store, projects } = panel;
  const [enough, setEnough] = useState(PAGE);
  const all = [...store.plans.values(), ...store.runs.values()].filter(
    (one) => isPlan(one) || !one.plan_id,
  );
  const lastChange = all.reduce((last, one) => Math.max(last, one.status_seq), 0);
  const { value, error } = useRead(() => find(route, enough + 1), route, enough, lastChange);
  const bound = (name: keyof Route) => ({
    value: route[name] ?? "",
    onInput: (event: Event) => panel.go({ ...panel.route, [name]: typed(event) }, true),
  });
  const folders = [...new Set([...projects, route.project ?? ""])].filter(Boolean);
  const found = value
    ?.slice(0, enough)
    .map((one) => store.plans.get(one.id) ?? store.runs.get(one.id) ?? one);
  return (
    <section class="part" aria-label="All work">
      <h2>All work</h2>
      <search class="filters">
        <input
          id="search"
          type="search"
          aria-label="Search"
          placeholder="Search goals, prompts and answers"
          {...bound("q")}
        />
        <select aria-label="Project" {...bound("project")}>
          {options([
            { id: "", label: "All projects" },
            ...folders.map((id) => ({ id, label: panel.nameOf(id) })),
          ])}
        </select>
        {Object.entries(FILTERS).map(([name, [label, choices]]) => (
          <select key={name} aria-label={label} {...bound(name as keyof Route)}>
            {options(
              Object.entries(choices)
                .map(([id, label]) => ({ id, label }))
                .sort((a, b) => Number(Boolean(a.id)) - Number(Boolean(b.id))),
            )}
          </select>
        ))}
      </search>
      {!found && <Unread error={error} />}
      {found?.length === 0 && <p class="hint">Nothing was found.</p>}
      {[...new Set(found?.map((one) => day(one.created_at)))].map((name) => (
        <Fragment key={name}>
          <h3 class="hint">{name}</h3>
          <ul class="listing">
            {found
              ?.filter((one) => day(one.created_at) === name)
              .map((one) => (
                <Found key={one.id} work={one} />
              ))}
          </ul>
        </Fragment>
      ))}
      {value && value.length > enough && (
        <Button class="quiet" onPress={() => setEnough(enough + 4 * PAGE)}>
          Older
        </Button>
      )}
    </section>
  );
}

async function find(
  { q, project, kind, status, since }: Route,
  enough: number,
): Promise<(Run | Plan)[]> {
  const { pilot } = panel;
  // The last word may be only begun.
  const query = q?.trim() ? q.replace(/[\p{L}\p{N}]$/u, "$&*") : null;
  const filter = {
    query,
    workspace: project || null,
    status: status || null,
    since: since ? daysAgo(Number(since)) : null,
  };
  // A search also looks at what the steps' runs said.
  const runs = { ...filter, standalone: !query };
  const pages = await Promise.all([
    kind !== "run" && pilot.list("plan.list", filter, enough),
    kind !== "plan" && pilot.list("run.list", runs, enough),
    kind !== "plan" && query && pilot.list("run.list", { ...runs, archived: true }, enough),
  ]);
  return newestFirst(pages.flatMap((page): (Run | Plan)[] => (page ? page.items : [])));
}

function Found({ work }: { work: Run | Plan }) {
  const plan = isPlan(work) ? undefined : panel.store.plans.get(work.plan_id ?? "");
  return (
    <li>
      <Link to={routeTo(work)} class="listed">
        <Badge status={standingOf(work)} />
        <span class="one-line">
          {work.title}{" "}
          <small>
            {isPlan(work) ? "plan" : plan ? `${work.kind} of ${plan.title}` : work.kind}
          </small>
        </span>
        <ProjectLabel work={work} />
        <time title={when(work.created_at)}>{timeOfDay(work.created_at)}</time>
      </Link>
    </li>
  );
}
