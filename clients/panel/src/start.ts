/** The form that starts a chat, or a plan from a goal. */

import { keep, setting } from "./address.js";
import { field, form, options, segments, submitButton, typed } from "./controls.js";
import { h, type View } from "./dom.js";
import type { Panel } from "./panel.js";
import { SEND_KEYS } from "./reply.js";

// It lasts while a person looks at something else.
const entered = { kind: "run" as "run" | "plan", text: "", profile: "" };

export function startForm(panel: Panel): View {
  const { pilot, store } = panel;
  const { value: profiles, error } = panel.read("profiles", true, () =>
    pilot.list("profile.list", {}),
  );
  const offered = profiles?.items ?? [];
  const profile = entered.profile || (offered.find((one) => one.default) ?? offered[0])?.name;
  const folders = new Set([
    ...[...store.plans.values()].map((plan) => plan.workspace),
    ...[...store.runs.values()].filter((run) => run.kind === "chat").map((run) => run.origin),
  ]);
  const change = (changes: Partial<typeof entered>) => {
    Object.assign(entered, changes);
    panel.redraw();
  };
  const start = (values: FormData) =>
    panel.act("start", async () => {
      const { kind, text } = entered;
      const where = {
        profile: entered.profile || profile,
        workspace: String(values.get("workspace")).trim(),
      };
      const { id } = await (kind === "run"
        ? pilot.run.start({ ...where, prompt: text, interactive: true })
        : pilot.plan.create({ ...where, goal: text }));
      keep("workspace", where.workspace);
      entered.text = "";
      panel.show({ kind, id });
    });
  const chat = entered.kind === "run";
  return form(
    { class: "start column", "aria-label": "Start something" },
    start,
    segments("Kind", { run: "Chat", plan: "Plan" }, entered.kind, (kind) => change({ kind })),
    h(
      "p.hint",
      {},
      chat
        ? "Talk to an agent that works in the folder itself."
        : "An agent drafts steps. Once you approve them they run in a copy, and you apply the diff.",
    ),
    field(
      chat ? "Prompt" : "Goal",
      h("textarea", {
        id: "goal",
        required: true,
        value: entered.text,
        oninput: (event: Event) => change({ text: typed(event) }),
      }),
    ),
    field(
      "Workspace",
      h("input.mono", {
        name: "workspace",
        required: true,
        list: "folders",
        placeholder: "An absolute path",
        value: setting("workspace") ?? [...folders][0],
      }),
    ),
    h("datalist", { id: "folders" }, options([...folders].map((id) => ({ id, label: "" })))),
    field(
      "Profile",
      h(
        "select",
        { value: profile, onchange: (event: Event) => change({ profile: typed(event) }) },
        options(
          offered.map(({ name, backend, autonomy }) => ({
            id: name,
            label: `${name} (${backend}, ${autonomy})`,
          })),
        ),
      ),
      error ??
        (profiles && !offered.length ? "No agent was found. `pilotctl doctor` says why." : null),
    ),
    h(
      "div.buttons",
      {},
      submitButton(chat ? "Start" : "Draft a plan"),
      h("span.hint", {}, SEND_KEYS),
    ),
  );
}
