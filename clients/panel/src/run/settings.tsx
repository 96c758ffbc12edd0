/** A run's mode, model and other settings, and its use of tokens. */

import type { Choice, Params, Run, Usage } from "pilotd-client";
import { useState } from "preact/hooks";
import { options } from "../controls/fields.js";
import { classes, dotted, money, short } from "../format.js";
import { typed } from "../kept.js";
import { panel } from "../panel.js";

const SWITCH = [
  { id: "true", label: "On" },
  { id: "false", label: "Off" },
];
const SETTINGS = { mode: "Mode", model: "Model", effort: "Effort" } as const;

export function Settings({ run }: { run: Run }) {
  const common = (["mode", "model", "effort"] as const).map((name) => {
    const [offered, current, label] = [run.choices[`${name}s`], run[name] ?? "", SETTINGS[name]];
    const isKnown = offered.some((choice) => choice.id === current);
    const choices = isKnown ? offered : [{ id: current, label: current || label }, ...offered];
    const change = (value: string) => ({ [name]: value });
    return (
      offered.length > 0 && <Picker key={name} {...{ run, label, current, choices, change }} />
    );
  });
  const own = run.choices.options.map(({ id, label, values }) => (
    <Picker
      key={id}
      run={run}
      label={label}
      current={String(run.options[id])}
      choices={(values.length ? values : SWITCH).map((one) => ({
        ...one,
        label: `${label}: ${one.label}`,
      }))}
      change={(value) => ({ options: { [id]: values.length ? value : value === "true" } })}
    />
  ));
  return [common, own];
}

function Picker(props: {
  run: Run;
  label: string;
  current: string;
  choices: Choice[];
  change(value: string): Partial<Params<"run.configure">>;
}) {
  const { run, label } = props;
  // It shows until the daemon has answered.
  const [asked, setAsked] = useState<string>();
  const onInput = (event: Event) => {
    setAsked(typed(event));
    panel.pilot.run
      .configure({ run_id: run.id, ...props.change(typed(event)) })
      .then((changed) => panel.store.put({ runs: [changed] }), panel.report)
      .finally(() => setAsked(undefined));
  };
  return (
    <select
      aria-label={label}
      title={label}
      value={asked ?? props.current}
      disabled={!panel.allows(run, "configure")}
      onInput={onInput}
    >
      {options(props.choices)}
    </select>
  );
}

export function TokenRing({ usage }: { usage: Usage }) {
  const { context_limit: limit } = usage;
  const used = usage.context_used ?? usage.total_tokens;
  if (used === null) return null;
  const share = limit && usage.context_used !== null ? Math.min(100, (100 * used) / limit) : null;
  const total = usage.lower_bound && usage.context_used === null ? "at least " : "";
  const amount =
    share === null || !limit ? total + short(used) : `${short(used)} of ${short(limit)}`;
  const label = dotted(
    `${amount} tokens`,
    usage.cost !== null && money(usage.cost, usage.currency),
  );
  const circle = { cx: 10, cy: 10, r: 7.5, pathLength: 100 };
  return (
    <span
      class={classes("tokens", (share ?? 0) > 85 && "bad")}
      role="img"
      aria-label={label}
      title={label}
    >
      <svg viewBox="0 0 20 20" aria-hidden="true">
        <circle class="track" {...circle} />
        <circle class="used" {...circle} stroke-dasharray={`${share ?? 0} 100`} />
      </svg>
      <span>{amount}</span>
    </span>
  );
}
