/** Keeps a store current: read, subscribe after the first reply, and start again if told to. */

import type { Client } from "./client.js";
import { RpcError } from "./errors.js";
import type { Params } from "./generated.js";
import type { Store } from "./store.js";
import type { Subscription } from "./subscription.js";

export interface Following {
  close(): void;
}

type OnError = (error: Error) => void;

interface Source {
  filter: Params<"event.subscribe">;
  /** Returns the `seq` of the first reply. */
  read(): Promise<number>;
  /** Drops what was read, since another log's numbers cannot be compared with its. */
  forget(): void;
}

const RECENT = 100;

/** A run, its transcript and its permission requests. Resolves once they are in the store. */
export function followRun(pilot: Client, store: Store, run_id: string, onError: OnError) {
  return follow(pilot, store, onError, {
    filter: { run_id, types: ["run.updated", "permission.updated", ...ITEM_EVENTS] },
    async read() {
      const run = await pilot.run.get({ run_id });
      const [transcript, requests] = await Promise.all([
        pilot.list("run.transcript", { run_id }),
        pilot.list("permission.list", { run_id, status: "pending" }),
      ]);
      store.put({ runs: [run], items: transcript.items, permissions: requests.items });
      return run.seq;
    },
    forget() {
      store.runs.delete(run_id);
      store.forgetItems(run_id);
      drop(store.permissions, (request) => request.run_id === run_id);
    },
  });
}

/** A plan, its steps, its runs and their permission requests, without transcripts. */
export function followPlan(pilot: Client, store: Store, plan_id: string, onError: OnError) {
  return follow(pilot, store, onError, {
    filter: { plan_id, types: OBJECT_EVENTS },
    async read() {
      const plan = await pilot.plan.get({ plan_id });
      const [runs, requests] = await Promise.all([
        pilot.list("run.list", { plan_id }),
        pilot.list("permission.list", { plan_id, status: "pending" }),
      ]);
      store.put({ plans: [plan], runs: runs.items, permissions: requests.items });
      return plan.seq;
    },
    forget() {
      store.plans.delete(plan_id);
      drop(store.runs, (run) => run.plan_id === plan_id);
      drop(store.permissions, (request) => request.plan_id === plan_id);
    },
  });
}

/** Every unfinished run and plan, the latest hundred of each, and the open permission requests. */
export function followOverview(pilot: Client, store: Store, onError: OnError) {
  return follow(pilot, store, onError, {
    filter: { types: OBJECT_EVENTS },
    async read() {
      const requests = await pilot.list("permission.list", { status: "pending" });
      const runs = await Promise.all([
        pilot.list("run.list", { final: false }),
        // Their events do not say that they are archived.
        pilot.list("run.list", { final: false, archived: true }),
        pilot.list("run.list", { final: true }, RECENT),
        // One large plan's runs would crowd these out.
        pilot.list("run.list", { final: true, standalone: true }, RECENT),
      ]);
      const plans = await Promise.all([
        pilot.list("plan.list", {}, RECENT),
        ...OPEN_PLANS.map((status) => pilot.list("plan.list", { status })),
      ]);
      store.put({
        runs: runs.flatMap((page) => page.items),
        plans: plans.flatMap((page) => page.items),
        permissions: requests.items,
      });
      return requests.seq;
    },
    forget() {
      for (const held of [store.runs, store.plans, store.permissions]) held.clear();
    },
  });
}

const ITEM_EVENTS = ["item.added", "item.updated", "item.delta"];
const OBJECT_EVENTS = [
  "run.updated",
  "plan.updated",
  "plan.spent",
  "step.updated",
  "permission.updated",
];
const OPEN_PLANS = ["drafting", "proposed", "running", "waiting_user"];

async function follow(
  pilot: Client,
  store: Store,
  onError: OnError,
  source: Source,
): Promise<Following> {
  let subscription: Subscription | undefined;
  let closed = false;

  async function begin(): Promise<void> {
    const { log_id } = pilot.hello;
    const after = await source.read();
    subscription = await pilot
      .subscribe(
        { ...source.filter, after, log_id },
        {
          onEvents: (events) => store.apply(events),
          onError: (error) => void recover(error).catch((cause) => closed || onError(cause)),
        },
      )
      .catch(recover);
    if (closed) subscription?.close();
  }

  async function recover(error: Error): Promise<Subscription | undefined> {
    if (!(error instanceof RpcError && error.kind === "cursor_expired")) throw error;
    source.forget();
    await begin();
    return subscription;
  }

  await begin();
  return {
    close() {
      closed = true;
      subscription?.close();
    },
  };
}

function drop<T>(held: Map<string, T>, unwanted: (value: T) => boolean): void {
  for (const [id, value] of held) if (unwanted(value)) held.delete(id);
}
