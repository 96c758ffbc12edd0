/** What a plan has changed in its copy, and applying it. */

import type { Client, Plan, PlanDiff } from "pilotd-client";
import { badge, button, field, focus, form, submitButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import { fold } from "./fold.js";
import { count, revealed } from "./format.js";
import type { Panel } from "./panel.js";
import { unifiedDiff } from "./prose.js";
import { warningList } from "./warnings.js";

const MOST_CHARS = 4 << 20;
const OPEN_FILES = 5;

interface Review {
  diff: PlanDiff;
  /** Made once, since a patch can be long. */
  files: { head: Child; body(): View }[];
}

export function changes(panel: Panel, plan: Plan): View {
  const checkpoints = plan.steps.map((step) => step.checkpoint);
  const version = JSON.stringify([plan.final, plan.copy?.base, checkpoints, rereads(panel).count]);
  const { value, error } = panel.read("diff", version, () => review(panel.pilot, plan.id));
  const open = (value?.files.length ?? 0) <= OPEN_FILES;
  return h(
    "section.changes",
    { "aria-label": "Changes" },
    h(
      "div.step-head",
      {},
      h(
        "h2",
        {},
        value?.diff.total_files ? `Changes in ${count(value.diff.total_files, "file")}` : "Changes",
      ),
      plan.changes === "applied" && badge("applied"),
    ),
    plan.copy?.branch && h("p.hint", {}, `On the branch ${plan.copy.branch}.`),
    warningList(value?.diff.warnings.filter((text) => !plan.warnings.includes(text)) ?? []),
    decisions(panel, plan, value?.diff),
    error && h("p.toned.bad", {}, error),
    value?.diff.total_files === 0 && h("p.hint", {}, "Nothing has changed."),
    value?.files.map(({ head, body }, index) => fold(panel, `file ${index}`, head, body, open)),
    value?.diff.next_offset != null &&
      h(
        "p.hint",
        {},
        `This is the start of the diff. For all of it: pilotctl plan diff ${plan.id}`,
      ),
  );
}

async function review(pilot: Client, plan_id: string): Promise<Review> {
  const diff = await pilot.plan.diff({ plan_id });
  while (diff.next_offset !== null && diff.patch.length < MOST_CHARS) {
    const { next_offset: offset, snapshot } = diff;
    const piece = await pilot.plan.diff({ plan_id, offset, snapshot });
    Object.assign(diff, { patch: diff.patch + piece.patch, next_offset: piece.next_offset });
  }
  // A file that becomes a link, or the reverse, has two patches under one heading.
  const patches = new Map<string, string>();
  for (const patch of diff.patch.split(/(?<=\n)(?=diff --git )/)) {
    const [heading = ""] = patch.split("\n", 1);
    const hunks = patch.replace(/^(?:(?:diff --git|index|---|\+\+\+|\w+ file mode) .*\n)+/, "");
    patches.set(heading, (patches.get(heading) ?? "") + hunks);
  }
  const texts = [...patches.values()];
  const files = diff.files.map(({ path, status, additions, deletions }, index) => {
    let drawn: View | undefined;
    const lines = [
      h("span.tally.toned.good", {}, `+${additions}`),
      h("span.tally.toned.bad", {}, `−${deletions}`),
    ];
    return {
      head: [
        h("code", {}, revealed(path)),
        h("span.aside", {}, status),
        additions !== null && lines,
      ],
      body: () => (drawn ??= unifiedDiff(texts[index] ?? "")),
    };
  });
  return { diff, files };
}

function rereads(panel: Panel): { count: number } {
  return panel.memo("rereads", () => ({ count: 0 }));
}

function decisions(panel: Panel, plan: Plan, shown: PlanDiff | undefined): Child {
  const [{ pilot }, { id: plan_id, actions, copy }] = [panel, plan];
  const apply = (branch?: string) =>
    panel.act(plan_id, async () => {
      const now = await pilot.plan.diff({ plan_id });
      const warned = !branch && now.warnings.some((text) => !shown?.warnings.includes(text));
      if (warned || now.snapshot !== shown?.snapshot) rereads(panel).count++;
      if (warned) throw new Error("Nothing was applied. Read the new warning, then apply again.");
      await pilot.plan.apply({ plan_id, branch, snapshot: shown?.snapshot });
    });
  const discard = () => panel.act(plan_id, () => pilot.plan.discard({ plan_id }));
  const [applies, branching] = [shown && actions.includes("apply"), panel.isUnfolded("branch")];
  const discarding = panel.isUnfolded("discard");
  return [
    h(
      "div.buttons",
      {},
      applies && button("Apply", apply, { class: "primary", "aria-busy": panel.isBusy(plan_id) }),
      applies &&
        copy?.repository &&
        button("As a branch", () => panel.fold("branch"), { "aria-expanded": branching }),
      actions.includes("discard") && [
        button("Discard", () => panel.fold("discard"), { "aria-expanded": discarding }),
        discarding &&
          button(
            plan.changes === "applied"
              ? "Delete the kept copy for good"
              : "Delete these changes for good",
            discard,
            { class: "danger" },
          ),
      ],
    ),
    applies &&
      branching &&
      form(
        {},
        (values) => apply(String(values.get("branch"))),
        field("New branch", h("input", { name: "branch", required: true, mounted: focus })),
        h("div.buttons", {}, submitButton("Make the branch")),
      ),
  ];
}
