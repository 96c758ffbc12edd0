/** The left drawer: the pages, plans with their runs, and other runs by backend. */

import type { Plan, Run } from "pilotd-client";
import { type ComponentChildren, Fragment } from "preact";
import { Button, IconButton, Link } from "./controls/buttons.js";
import { classes, dotted } from "./format.js";
import { arrowsThrough, startNew } from "./keyboard.js";
import { isPlan, newestFirst, panel, routeTo } from "./panel.js";
import { standingOf, statusWords, toneOf } from "./standing.js";

const MORE = 50;
const PAGES = { skills: "Skills", schedules: "Schedules", grants: "Grants" };
const shown = { archived: false, runs: MORE, plans: 5 };

export function WorkList() {
  const { store, route, needs } = panel;
  // What needs a person stays in sight, even if it was archived before it did.
  const runs = newestFirst(store.runs.values()).filter(
    (run) => !run.plan_id && (run.archived && !isNeeded(run)) === shown.archived,
  );
  const finished = runs.filter((run) => run.final);
  const plans = shown.archived ? [] : newestFirst(store.plans.values());
  const readRuns = (changes: Partial<typeof shown>) => {
    const { archived, runs: enough } = Object.assign(shown, changes);
    panel.act(`runs ${archived} ${enough}`, async () => {
      const filter = { final: true, archived, standalone: true };
      store.put({ runs: (await panel.pilot.list("run.list", filter, enough + 1)).items });
    });
  };
  const isHome = !(route.run || route.plan || route.view);
  return (
    <nav
      id="runs"
      class="drawer"
      tabIndex={-1}
      aria-label="Runs and plans"
      onKeyDown={arrowsThrough("a")}
    >
      <div class="drawer-head">
        <h2>{shown.archived ? "Archive" : "pilotd"}</h2>
        <IconButton
          icon="archive"
          label="Show the archive"
          aria-pressed={shown.archived}
          onPress={() => readRuns({ archived: !shown.archived, runs: MORE })}
        />
        {panel.may("run.start") && (
          <IconButton icon="add" label="New run or plan" onPress={startNew} />
        )}
      </div>
      <div class="drawer-body">
        <ul class="pages">
          <li>
            <Link to={{}} aria-current={isHome}>
              Overview {needs.length > 0 && <span class="badge wait">{needs.length}</span>}
            </Link>
          </li>
          {Object.entries(PAGES).map(([view, name]) => (
            <li key={view}>
              <Link to={{ view }} aria-current={route.view === view}>
                {name}
              </Link>
            </li>
          ))}
        </ul>
        {plans.length > 0 && <PlanGroup plans={plans} />}
        <RunGroup name="Running" runs={runs.filter((run) => !run.final)} />
        <RunGroup
          name="Finished"
          runs={finished.filter((run, at) => at < shown.runs || isNeeded(run))}
        />
        {finished.length > shown.runs && (
          <Button class="quiet" onPress={() => readRuns({ runs: shown.runs + MORE })}>
            Older runs
          </Button>
        )}
        {runs.length + plans.length === 0 && <p class="empty">Nothing here yet.</p>}
      </div>
    </nav>
  );
}

function isNeeded({ id }: Run | Plan): boolean {
  return panel.needs.some((one) => one.plan_id === id || one.run_id === id);
}

function PlanGroup({ plans }: { plans: Plan[] }) {
  const current = panel.run?.plan_id ?? panel.plan?.id;
  const isOpen = (plan: Plan) => !plan.final || isNeeded(plan);
  const settled = plans.filter((plan) => !isOpen(plan));
  const older = () => {
    shown.plans += MORE;
    panel.act("plans", async () => {
      const enough = plans.length - settled.length + shown.plans + 1;
      panel.store.put({ plans: (await panel.pilot.list("plan.list", {}, enough)).items });
    });
  };
  const recent = settled.filter((plan, at) => at < shown.plans || plan.id === current);
  return (
    <section aria-label="Plans">
      <h3>Plans</h3>
      <ul>
        {[...plans.filter(isOpen), ...recent].map((plan) => {
          const done = plan.steps.filter((step) => step.status === "completed").length;
          const unapplied = plan.final && plan.changes === "pending";
          const progress = unapplied ? "to review" : `${done}/${plan.steps.length}`;
          return (
            <Entry key={plan.id} work={plan} summary={dotted(panel.projectOf(plan), progress)}>
              {plan.id === current && <RunsOf plan={plan} />}
            </Entry>
          );
        })}
      </ul>
      {settled.length > shown.plans && (
        <Button class="quiet" onPress={older}>
          Older plans
        </Button>
      )}
    </section>
  );
}

function RunsOf({ plan }: { plan: Plan }) {
  const own = [...panel.store.runs.values()].filter((run) => run.plan_id === plan.id);
  const runs = newestFirst(own).slice(0, MORE).reverse();
  if (!runs.length) return null;
  return (
    <ul class="nested" aria-label="Its runs">
      {runs.map((run) => (
        <li key={run.id}>
          <Link to={{ run: run.id }} aria-current={run.id === panel.route.run}>
            <span
              class={classes("dot", toneOf(run.status))}
              role="img"
              aria-label={statusWords(run.status)}
            />
            <span class="entry-title">{run.kind === "planner" ? "Planner" : run.title}</span>
          </Link>
        </li>
      ))}
    </ul>
  );
}

function RunGroup({ name, runs }: { name: string; runs: Run[] }) {
  if (!runs.length) return null;
  const backends = [...new Set(runs.map((run) => run.backend))].sort();
  return (
    <section aria-label={name}>
      <h3>{name}</h3>
      {backends.map((backend) => (
        <Fragment key={backend}>
          <h4>{backend}</h4>
          <ul aria-label={backend}>
            {runs.filter((run) => run.backend === backend).map(runEntry)}
          </ul>
        </Fragment>
      ))}
    </section>
  );
}

function runEntry(run: Run) {
  const archive = () =>
    panel.act(`archive ${run.id}`, async () => {
      const marked = await panel.pilot.run.archive({ run_id: run.id, archived: !run.archived });
      panel.store.put({ runs: [marked] });
    });
  // A skill's last answer is JSON.
  const outcome = run.kind === "chat" || run.error ? run.summary : run.kind;
  return (
    <Entry key={run.id} work={run} summary={dotted(panel.projectOf(run), outcome)}>
      {!isNeeded(run) && (
        <IconButton
          icon="archive"
          label={`${run.archived ? "Restore" : "Archive"} ${run.title}`}
          onPress={archive}
        />
      )}
    </Entry>
  );
}

function Entry(props: { work: Run | Plan; summary: string; children: ComponentChildren }) {
  const { work } = props;
  const [standing, isLit] = [standingOf(work), isNeeded(work)];
  const isNew = !isLit && !isPlan(work) && work.attention;
  return (
    <li class="entry">
      <Link
        to={routeTo(work)}
        class="entry-open"
        aria-current={work.id === (panel.run ?? panel.plan)?.id}
      >
        {isLit && (
          <span class={classes("light", toneOf(standing))} role="img" aria-label="Needs you" />
        )}
        {isNew && <span class="light unseen" role="img" aria-label="New" />}
        <span class="entry-title">{work.title}</span>
        <span class="entry-summary">
          <span class={classes("toned", toneOf(standing))}>{statusWords(standing)}</span> ·{" "}
          {props.summary}
        </span>
      </Link>
      {props.children}
    </li>
  );
}
