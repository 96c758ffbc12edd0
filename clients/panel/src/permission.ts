/** A permission request: who asks, a preview, all of the detail, and the answers. */

import type { Params, Pending, Permission, PermissionOption } from "pilotd-client";
import { card } from "./card.js";
import { button, facts, options, typed } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { fold } from "./fold.js";
import { json, revealed, words } from "./format.js";
import type { Panel } from "./panel.js";
import { code, replacement, unifiedDiff } from "./prose.js";

type Answer = Params<"permission.decide">;

const SCOPES = [
  { id: "once", label: "Only this time" },
  { id: "run", label: "For this run" },
  { id: "plan", label: "For this plan" },
  { id: "workspace", label: "For this workspace" },
];

export function permissionCard(panel: Panel, pending: Pending): View {
  const request = panel.store.permissions.get(pending.permission_id ?? "");
  if (!request) return card("Permission", pending, h("p", {}, revealed(pending.message)));
  const { detail, preview } = request;
  return card(
    "Permission",
    pending,
    h("p", {}, h("strong", {}, revealed(request.title))),
    h("p.hint", {}, `Asked by ${request.source}`),
    detail.diffs.length && detail.command === null ? unifiedDiff(preview) : code(revealed(preview)),
    fold(panel, request.id, "Full detail", () => fullDetail(request)),
    answers(panel, request),
  );
}

function fullDetail({ detail, kind, host, backend, rule }: Permission): Child {
  return [
    facts({
      Tool: `${revealed(detail.tool)} (${kind})`,
      Application: host,
      Backend: backend,
      Rule: rule && words(rule),
      Command: detail.command && code(revealed(detail.command)),
      Folder: detail.folder && revealed(detail.folder),
      Paths: detail.paths.length > 0 && code(revealed(detail.paths.join("\n"))),
      Arguments: detail.input != null && code(revealed(json(detail.input))),
    }),
    detail.diffs.map((diff) => replacement(diff.path, diff.old_text, diff.new_text)),
  ];
}

function answers(panel: Panel, request: Permission): View {
  const chosen = panel.memo<Pick<Answer, "remember" | "match">>(request.id, () => ({
    remember: "once",
  }));
  const buttons = (decision: Answer["decision"], usual: string) => {
    const offered = request.options.filter((option) => option.decision === decision);
    const answer = (option?: PermissionOption) => {
      const params = { permission_id: request.id, decision, option_id: option?.id };
      const decide = () => panel.pilot.permission.decide({ ...params, ...chosen });
      const props = { class: decision === "allow" && "primary" };
      return button(
        option ? `${usual}: ${option.label}` : usual,
        () => panel.act(request.id, decide),
        props,
      );
    };
    return offered.length > 1 ? offered.map(answer) : answer();
  };
  const onchange = (event: Event) => {
    const [remember, match] = typed(event).split(" ");
    Object.assign(chosen, { remember, match });
  };
  return h(
    "div.buttons",
    {},
    buttons("allow", "Allow"),
    buttons("deny", "Deny"),
    h("select", { "aria-label": "Remember", onchange }, options(waysToRemember(request))),
  );
}

function waysToRemember({ plan_id, prefix, matches }: Permission): typeof SCOPES {
  const exact = SCOPES.filter(({ id }) => id !== "plan" || plan_id);
  const match = matches.find((one) => one !== "exact");
  const what = prefix ? `every “${prefix}” command` : "every edit";
  const wider = exact
    .slice(1)
    .map(({ id, label }) => ({ id: `${id} ${match}`, label: `${label}: ${what}` }));
  return match ? [...exact, ...wider] : exact;
}
