/** The answers that the daemon remembers. */

import type { Grant } from "pilotd-client";
import { Button, Link } from "../controls/buttons.js";
import { Badge, Unread } from "../controls/marks.js";
import { dotted, when } from "../format.js";
import { useEventCount, useRead } from "../hooks.js";
import { panel } from "../panel.js";
import { Command } from "../text/code.js";

export function Grants() {
  const { value, error } = useRead(
    () => panel.pilot.list("grant.list", {}),
    useEventCount("grant.updated"),
  );
  return (
    <div class="page column" tabIndex={-1}>
      <p class="hint">
        These answers are remembered, so a request that one of them covers is not put to you again.
      </p>
      {!value && <Unread error={error} />}
      {value?.items.length === 0 && <p class="empty">No answer is remembered.</p>}
      <ul class="listing" aria-label="Grants">
        {value?.items.map((grant) => (
          <GrantView key={grant.id} {...grant} />
        ))}
      </ul>
    </div>
  );
}

function GrantView(grant: Grant) {
  const { id, scope, plan_id, run_id } = grant;
  const revoke = () => panel.act(id, () => panel.pilot.grant.revoke({ grant_id: id }));
  const place = scope === "plan" ? { plan: plan_id } : { run: run_id };
  return (
    <li>
      <div class="listed">
        <Badge status={grant.decision === "allow" ? "allowed" : "denied"} />
        <Command text={covered(grant)} />
        <span class="project" title={grant.workspace}>
          {panel.nameOf(grant.workspace)}
        </span>
        <span class="hint second">
          For {scope === "workspace" ? "the workspace" : <Link to={place}>one {scope}</Link>}
          {" · "}
          {dotted(
            grant.profile && `profile ${grant.profile}`,
            `by ${grant.principal}`,
            when(grant.created_at),
          )}
        </span>
      </div>
      {panel.may("grant.revoke") && (
        <Button class="danger" busy={id} onPress={revoke}>
          Revoke
        </Button>
      )}
    </li>
  );
}

function covered({ subject }: Grant): string {
  const { match, command, address, tool, kind, paths } = subject;
  if (match === "kind") return "every edit";
  if (command) return match === "prefix" ? `${command} …` : command;
  return address ?? [tool ?? kind, ...paths].join(" ");
}
