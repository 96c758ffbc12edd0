/** The frame: the drawers, and between them whatever the route names. */

import { Banner } from "./banner.js";
import { Button, IconButton } from "./controls/buttons.js";
import { Confirm } from "./controls/confirm.js";
import { Details } from "./details.js";
import { Home } from "./home/home.js";
import { Grants } from "./library/grants.js";
import { Schedules } from "./library/schedules.js";
import { Skills } from "./library/skills.js";
import { NARROW, panel } from "./panel.js";
import { PlanPage } from "./plan/plan.js";
import { pageOf } from "./route.js";
import { RunPage } from "./run/run.js";
import { StartForm } from "./start.js";
import { WorkList } from "./work_list.js";

const VIEWS = new Map([
  ["new", { title: "Start something", View: StartForm }],
  ["skills", { title: "Skills", View: Skills }],
  ["schedules", { title: "Schedules", View: Schedules }],
  ["grants", { title: "Grants", View: Grants }],
]);
const HOME = { title: "Overview", View: Home };

export function Page() {
  const { drawers, route, confirming } = panel;
  const covered = NARROW.matches && (drawers.runs || drawers.details);
  const uncover = () => panel.toggleDrawer(drawers.runs ? "runs" : "details");
  const { title, View } = VIEWS.get(route.view ?? "") ?? HOME;
  const content = () => {
    if (route.run) return <RunPage id={route.run} />;
    return route.plan ? <PlanPage id={route.plan} /> : <View />;
  };
  return (
    <div class="frame">
      {drawers.runs && <WorkList />}
      <main tabIndex={-1} inert={covered}>
        <Banner title={route.run || route.plan ? "" : title} />
        <Notices />
        <div class="content" key={pageOf(route)}>
          {content()}
        </div>
      </main>
      {drawers.details && <Details key={pageOf(route)} />}
      {covered && <div class="shade" aria-hidden="true" onClick={uncover} />}
      {confirming && <Confirm {...confirming} />}
    </div>
  );
}

export function Refusal({ cause }: { cause: string }) {
  return (
    <main>
      <div class="refusal" role="alert">
        <h1>Not connected</h1>
        <p>{cause}</p>
        <p>{panel.host.wayIn}</p>
        <Button onPress={reload}>Try again</Button>
      </div>
    </main>
  );
}

function Notices() {
  const dismiss = () => {
    panel.problem = undefined;
    panel.redraw();
  };
  return (
    <>
      {panel.connection === "reconnecting" && (
        <div class="notice wait" role="status">
          Reconnecting to the daemon…
        </div>
      )}
      {panel.connection === "lost" && (
        <div class="notice bad" role="alert">
          <span>The daemon does not answer. {panel.host.wayIn}</span>
          <Button onPress={reload}>Reload</Button>
        </div>
      )}
      {panel.problem && (
        <div class="notice bad" role="alert">
          <span>{panel.problem}</span>
          <IconButton icon="close" label="Dismiss" onPress={dismiss} />
        </div>
      )}
    </>
  );
}

function reload(): void {
  panel.host.reload();
}
