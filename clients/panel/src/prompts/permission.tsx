/** A permission request: who asks, a preview, all of the detail, and the answers. */

import {
  type Choice,
  type Params,
  type Pending,
  type Permission,
  type PermissionOption,
  revealed,
} from "pilotd-client";
import { Button } from "../controls/buttons.js";
import { options } from "../controls/fields.js";
import { Facts, Fold, IfAllowed } from "../controls/marks.js";
import { dotted, json, words } from "../format.js";
import { KeptForm } from "../kept.js";
import { panel } from "../panel.js";
import { Code } from "../text/code.js";
import { Replacement } from "../text/diff.js";
import { Card } from "./card.js";

type Answer = Params<"permission.decide">;

const SCOPES = [
  { id: "once", label: "Only this time" },
  { id: "run", label: "For this run" },
  { id: "plan", label: "For this plan" },
  { id: "workspace", label: "For this workspace" },
];

export function PermissionCard({ pending }: { pending: Pending }) {
  const request = panel.store.permissions.get(pending.permission_id ?? "");
  if (!request) {
    return (
      <Card title="Permission" pending={pending}>
        <p>{revealed(pending.message)}</p>
      </Card>
    );
  }
  const { detail, host, backend } = request;
  const preview = () => {
    if (detail.address)
      return (
        <p>Contained work wants to reach this host, and could send it anything that it can read.</p>
      );
    if (detail.command !== null) return <Code text={revealed(detail.command)} language="bash" />;
    if (detail.diffs.length) return detail.diffs.map((diff) => <Replacement {...diff} />);
    return <Code text={revealed(request.preview)} />;
  };
  return (
    <Card title={detail.address ? "Network request" : "Permission"} pending={pending}>
      <p>
        <strong>{revealed(request.title)}</strong>{" "}
        <span class="hint">{dotted(`asked by ${backend}`, host && `a tool of ${host}`)}</span>
      </p>
      {preview()}
      <Fold name={request.id} head="Full detail">
        {() => <FullDetail {...request} />}
      </Fold>
      <IfAllowed method="permission.decide">
        <Answers request={request} />
      </IfAllowed>
    </Card>
  );
}

function FullDetail({ detail, kind, source, rule }: Permission) {
  return (
    <>
      <Facts
        of={{
          Tool: `${revealed(detail.tool)} (${kind})`,
          "Asked by": source,
          Rule: rule && words(rule),
          Folder: detail.folder && revealed(detail.folder),
          Paths: detail.paths.length > 0 && <Code text={revealed(detail.paths.join("\n"))} />,
          Arguments: detail.input != null && (
            <Code text={revealed(json(detail.input))} language="json" />
          ),
        }}
      />
      {detail.command !== null && detail.diffs.map((diff) => <Replacement {...diff} />)}
    </>
  );
}

function Answers({ request }: { request: Permission }) {
  const form = new KeptForm(request.id, { way: "once" });
  const buttons = (decision: Answer["decision"], usual: string) => {
    const offered = request.options.filter((option) => option.decision === decision);
    const button = (option?: PermissionOption) => {
      const decide = async () => {
        const [remember, match] = form.values.way.split(" ") as [
          Answer["remember"],
          Answer["match"],
        ];
        const answer = { decision, option_id: option?.id, remember, match };
        await panel.pilot.permission.decide({ permission_id: request.id, ...answer });
        form.clear();
      };
      return (
        <Button
          class={decision === "allow" ? "primary" : undefined}
          onPress={() => panel.act(request.id, decide)}
        >
          {option ? `${usual}: ${option.label}` : usual}
        </Button>
      );
    };
    return offered.length > 1 ? offered.map(button) : button();
  };
  return (
    <div class="buttons answers">
      {buttons("allow", "Allow")}
      {buttons("deny", "Deny")}
      {request.matches.length > 0 && (
        <select aria-label="Remember" {...form.text("way")}>
          {options(waysToRemember(request))}
        </select>
      )}
    </div>
  );
}

function waysToRemember({ plan_id, prefix, matches }: Permission): Choice[] {
  const exact = SCOPES.filter(({ id }) => id !== "plan" || plan_id);
  const match = matches.find((one) => one !== "exact");
  const what = prefix ? `every “${prefix}” command` : "every edit";
  const wider = exact
    .slice(1)
    .map(({ id, label }) => ({ id: `${id} ${match}`, label: `${label}: ${what}` }));
  return match ? [...exact, ...wider] : exact;
}
