/** The form that starts a chat, or a plan from a goal. */

import { Button, Buttons, Segments } from "./controls/buttons.js";
import { Field, Form, ProfileField, SEND_KEYS, Tick, WorkspaceField } from "./controls/fields.js";
import { IfAllowed } from "./controls/marks.js";
import { KeptForm } from "./kept.js";
import { panel } from "./panel.js";

function startForm() {
  // Each embedding project has a form of its own.
  return new KeptForm(
    `start ${panel.host.setting("workspace") ?? ""}`,
    {
      kind: "run" as "run" | "plan",
      text: "",
      workspace: panel.usualFolder,
      profile: "",
      inCopy: false,
      parallel: "1",
    },
    ["workspace"],
  );
}

/** It goes after whatever has been typed already. */
export function proposeGoal(text: string, workspace: string): void {
  const form = startForm();
  form.set({
    kind: "plan",
    workspace,
    text: [form.values.text, text].filter(Boolean).join("\n\n"),
  });
  panel.go({ view: "new" });
  panel.focus("#goal");
}

export function StartForm() {
  const form = startForm();
  const start = () =>
    panel.act("start", async () => {
      const { kind, text, workspace, profile, inCopy, parallel } = form.values;
      // Left to the daemon, the title would run on into quoted code.
      const [first = "", ...rest] = text.trim().split("\n");
      const title = rest.length ? first.slice(0, 80) : null;
      const where = { title, profile: profile || null, workspace: panel.expanded(workspace) };
      const isolation = inCopy ? "copy" : "none";
      const { id } = await (kind === "run"
        ? panel.pilot.run.start({ ...where, prompt: text, interactive: true, isolation })
        : panel.pilot.plan.create({ ...where, goal: text, max_parallel: Number(parallel) }));
      form.set({ text: "" });
      panel.go({ [kind]: id });
    });
  const { kind } = form.values;
  const isChat = kind === "run";
  return (
    <Form class="page column" label="Start something" onSubmit={start}>
      <IfAllowed method="run.start">
        <Segments
          label="Kind"
          choices={{ run: "Chat", plan: "Plan" }}
          current={kind}
          onChoose={(kind) => form.set({ kind })}
        />
        <p class="hint">
          {isChat
            ? "Talk to an agent that works in the folder."
            : "An agent drafts steps. Once you approve them they run in a copy, and you apply the diff."}
        </p>
        <Field id="goal" label={isChat ? "Prompt" : "Goal"}>
          <textarea required {...form.text("text")} />
        </Field>
        <WorkspaceField required {...form.text("workspace")} />
        <ProfileField {...form.text("profile")} />
        {isChat ? (
          <Tick {...form.tick("inCopy")}>Work in a private copy, and let me apply the diff</Tick>
        ) : (
          <Field label="Steps at once">
            <input class="brief" type="number" min={1} required {...form.text("parallel")} />
          </Field>
        )}
        <Buttons>
          <Button class="primary" busy="start">
            {isChat ? "Start" : "Draft a plan"}
          </Button>
          <span class="hint">{SEND_KEYS}</span>
        </Buttons>
      </IfAllowed>
    </Form>
  );
}
