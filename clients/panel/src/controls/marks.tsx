/** Small things that show a value. */

import { type Method, type Plan, type Run, revealed, SCOPES } from "pilotd-client";
import { type ComponentChildren, Fragment } from "preact";
import { classes } from "../format.js";
import { folderOf, panel } from "../panel.js";
import { statusWords, toneOf } from "../standing.js";

export function Badge({ status }: { status: string }) {
  return <span class={classes("badge", toneOf(status))}>{statusWords(status)}</span>;
}

export function ProjectLabel({ work }: { work: Run | Plan }) {
  return (
    <span class="project" title={folderOf(work)}>
      {panel.projectOf(work)}
    </span>
  );
}

/** Names and values. Those without a value are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const shown = Object.entries(of).filter(([, value]) => value || value === 0);
  if (!shown.length) return null;
  return (
    <dl class="facts">
      {shown.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** What a person should know before approving or applying. */
export function Warnings({ of }: { of: string[] }) {
  if (!of.length) return null;
  return (
    <ul class="warnings toned wait" aria-label="Warnings">
      {of.map((text) => (
        <li key={text}>{revealed(text)}</li>
      ))}
    </ul>
  );
}

/** In the place of something that has not been read, or could not be. */
export function Unread({ error }: { error?: string }) {
  return <p class={error ? "toned bad" : "hint"}>{error ?? "Loading…"}</p>;
}

/** Its children, if this page's token may call the method. Otherwise it says why not. */
export function IfAllowed({ method, children }: { method: Method; children: ComponentChildren }) {
  if (panel.may(method)) return children;
  const { principal, scopes } = panel.pilot.hello;
  const missing = SCOPES[method].filter((scope) => !scopes.includes(scope)).join(" and ");
  return (
    <p class="hint">
      This needs the scope {missing}, which the token “{principal}” does not have.
    </p>
  );
}

/** A heading that unfolds. Its body is made only while it shows. */
export function Fold(props: {
  name: string;
  head: ComponentChildren;
  open?: boolean;
  children?: () => ComponentChildren;
}) {
  const unfolded = panel.isUnfolded(props.name, props.open);
  const content = unfolded && props.children?.();
  const toggle = () => panel.setUnfolded(props.name, !unfolded);
  return (
    <div class="fold">
      <button type="button" class="fold-head" aria-expanded={unfolded} onClick={toggle}>
        {props.head}
      </button>
      {content && <div class="fold-body">{content}</div>}
    </div>
  );
}
