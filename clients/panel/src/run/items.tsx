/** One item of a transcript. */

import { type Item, revealed } from "pilotd-client";
import type { ComponentChildren } from "preact";
import { Button, Link } from "../controls/buttons.js";
import { Badge, Facts, Fold } from "../controls/marks.js";
import { classes, count, json, when, words } from "../format.js";
import { panel } from "../panel.js";
import { toneOf } from "../standing.js";
import { Code, Output, Verbatim } from "../text/code.js";
import { Replacement } from "../text/diff.js";
import { Markdown } from "../text/markdown.js";
import { Picture } from "./files.js";

type TextView = (props: { text: string }) => ComponentChildren;

// An item may hold megabytes, which no browser lays out within a frame.
const SHOWN_CHARS = 20_000;

export function ItemView({ item }: { item: Item }) {
  return (
    <div class={classes("item", item.from_daemon ? "prompt" : item.kind, item.role)}>
      {body(item)}
    </div>
  );
}

function body(item: Item): ComponentChildren {
  const text = (View: TextView, whole = item.text) => ending(item, whole, View);
  const unfolding = (head: ComponentChildren, content: () => ComponentChildren) => (
    <Fold name={item.id} head={head}>
      {content}
    </Fold>
  );
  switch (item.kind) {
    case "message":
      // The daemon's prompts are long, and much alike.
      if (item.from_daemon) {
        const head = [
          "pilotd",
          aside(item.text.slice(0, 200)),
          item.status && <Badge status={item.status} />,
        ];
        return unfolding(head, () => [text(Verbatim), attached(item)]);
      }
      return (
        <>
          <div class="speaker">
            {item.role === "user" ? "You" : "Agent"}
            {item.status && <Badge status={item.status} />}
            {stamp(item)}
          </div>
          {text(item.role === "user" ? AsTyped : isJson(item.text) ? Json : Markdown)}
          {attached(item)}
        </>
      );
    case "thought":
      return unfolding(["Thought", aside(item.text.slice(0, 200))], () => text(Markdown));
    case "tool_call":
      return unfolding(
        <>
          <span class="tool-name">{item.name}</span>
          <code class="aside">{revealed(item.input_summary ?? "")}</code>
          <Badge status={callStatus(item)} />
        </>,
        () => (
          <>
            {item.text !== item.name && <p>{item.text}</p>}
            <Facts
              of={{
                Input: item.input != null && <Json text={json(item.input).slice(0, SHOWN_CHARS)} />,
                Result: item.result && text(Output, item.result),
              }}
            />
            {attached(item)}
            {item.diffs?.map((diff) => (
              <Replacement {...diff} />
            ))}
          </>
        ),
      );
    case "output":
      return text(Output);
    case "permission":
      return (
        <div class="line-item">
          Permission {aside(item.text)}
          {item.rule?.startsWith("grant:") ? (
            <Link to={{ view: "grants" }}>remembered</Link>
          ) : (
            item.rule && <small title={item.rule}>by a rule</small>
          )}
          <Badge status={item.status ?? ""} />
        </div>
      );
    case "revision":
      return unfolding(
        ["Revision", aside(item.errors?.[0]), <Badge status={item.status ?? ""} />],
        () => [item.errors?.map((error) => <p class="toned bad">{error}</p>), text(Json)],
      );
    default:
      return (
        <p class={classes("toned", toneOf(item.status))}>
          {item.text}
          {stamp(item)}
        </p>
      );
  }
}

export function GroupView({ name, members }: { name: string; members: Item[] }) {
  const calls = members.filter((item) => item.kind === "tool_call");
  const active = calls.findLast((call) => ["pending", "in_progress"].includes(call.status ?? ""));
  const tally = (status: string) => {
    const amount = calls.filter((call) => callStatus(call) === status).length;
    return amount > 0 && <span class="badge bad">{`${amount} ${words(status)}`}</span>;
  };
  const head = (
    <>
      <span class="tool-name">{count(calls.length, "tool call")}</span>
      {aside([...new Set(calls.map((call) => call.name))].slice(0, 8).join(", "))}
      {tally("denied")}
      {tally("failed")}
      {active && <Badge status={active.status ?? ""} />}
    </>
  );
  return (
    <div class="item tool_call group">
      <Fold name={name} head={head} />
    </div>
  );
}

function callStatus({ status, permission_id }: Item): string {
  return status === "failed" && permission_id ? "denied" : (status ?? "pending");
}

function ending(item: Item, text: string, View: TextView): ComponentChildren {
  const name = `whole ${item.id}`;
  if (text.length <= SHOWN_CHARS || panel.isUnfolded(name)) return <View text={text} />;
  // Markup cannot be told from the middle of a text.
  const Plain = View === Markdown ? AsTyped : View;
  return (
    <>
      <Button class="quiet" onPress={() => panel.setUnfolded(name, true)}>
        Show all {count(text.length, "character")}
      </Button>
      <Plain text={`…${text.slice(-SHOWN_CHARS)}`} />
    </>
  );
}

/** A step's report and a skill's result are bare JSON, whose escapes Markdown would take. */
function isJson(text: string): boolean {
  return /^\s*\{\s*"/.test(text) && text.trimEnd().endsWith("}");
}

function AsTyped({ text }: { text: string }) {
  return <p class="verbatim">{text}</p>;
}

function Json({ text }: { text: string }) {
  return <Code text={text} language="json" />;
}

/** The daemon keeps a message's images in the run's own folder. */
function attached({ run_id, files, images }: Item): ComponentChildren {
  return [...(files ?? []), ...(images ?? [])].map((path) =>
    path.includes(`/${run_id}/images/`) ? (
      <Picture key={path} runId={run_id} path={path} />
    ) : (
      <code key={path} class="attached">
        {path}
      </code>
    ),
  );
}

function aside(text: string | undefined) {
  return <span class="aside">{text}</span>;
}

function stamp(item: Item) {
  return <time>{when(item.created_at)}</time>;
}
