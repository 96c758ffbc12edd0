/** Time, tokens and cost by day, project or backend. */

import type { UsageTotal } from "pilotd-client";
import { Segments } from "../controls/buttons.js";
import { Unread } from "../controls/marks.js";
import { day, daysAgo, duration, money, short, TIME_ZONE } from "../format.js";
import { useRead } from "../hooks.js";
import { keep, kept } from "../kept.js";
import { panel } from "../panel.js";

const DAYS = 14;
const GROUPS = { day: "Day", project: "Project", backend: "Backend" };

export function UsageChart() {
  const by = kept<keyof typeof GROUPS>("usage by") ?? "day";
  const ended = [...panel.store.runs.values()].filter((run) => run.final).length;
  const read = () =>
    panel.pilot.usage.summary({ by, since: daysAgo(DAYS - 1), timezone: TIME_ZONE });
  const { value, error } = useRead(read, by, ended);
  const rows = value?.by === "day" ? value.items.toReversed() : (value?.items ?? []);
  const longest = Math.max(1e-9, ...rows.map((row) => row.seconds ?? 0));
  const nameOf = (key: string) => {
    if (value?.by === "day") return day(`${key}T12:00`);
    return value?.by === "project" ? panel.nameOf(key) : key;
  };
  return (
    <section class="part" aria-label="Use">
      <div class="step-head">
        <h2>Use in the last {DAYS} days</h2>
        <Segments
          label="By"
          choices={GROUPS}
          current={by}
          onChoose={(choice) => keep("usage by", choice)}
        />
      </div>
      {!value && <Unread error={error} />}
      {value && (
        <table class="usage">
          <thead>
            <tr>
              {[GROUPS[by], "Runs", "Time", "Tokens", "Cost"].map((name) => (
                <th scope="col">{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <Row
                key={row.key}
                name={nameOf(row.key)}
                total={row}
                share={(row.seconds ?? 0) / longest}
              />
            ))}
          </tbody>
          <tfoot>
            <Row name="Total" total={value.total} />
          </tfoot>
        </table>
      )}
    </section>
  );
}

function Row({ name, total, share }: { name: string; total: UsageTotal; share?: number }) {
  const figure = (key: string, text: string | false) =>
    text
      ? `${total.incomplete.includes(key) ? "≥ " : ""}${text}`
      : total.incomplete.includes(key)
        ? "unknown"
        : "–";
  const costs = Object.entries(total.costs).map(([currency, cost]) => money(cost, currency));
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>{total.runs}</td>
      <td>
        {share !== undefined && <span class="share" style={{ width: `${share * 60}%` }} />}
        {figure("seconds", total.seconds !== null && duration(total.seconds))}
      </td>
      <td>{figure("tokens", total.tokens !== null && short(total.tokens))}</td>
      <td>{figure("cost", costs.join(" + ") || (total.cost !== null && money(total.cost)))}</td>
    </tr>
  );
}
