/** Ways for a part to get data from the daemon, and to notice changes. */

import { ConnectionFailed, type EventType, followPlan, followRun } from "pilotd-client";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { panel } from "./panel.js";

const HOLD_MS = 500;
// How many parts show each run or plan.
const followers = new Map<string, number>();

export interface Reading<T> {
  value?: T;
  error?: string;
  again(): void;
}

/** Reads when first drawn, and when `version` changes. The old value shows meanwhile. */
export function useRead<T>(read: () => Promise<T>, ...version: unknown[]): Reading<T> {
  const held = useRef<{ version?: string; reading?: boolean; value?: T; error?: string }>(
    {},
  ).current;
  const wanted = JSON.stringify([panel.epoch, version]);
  if (held.version !== wanted && !held.reading) {
    Object.assign(held, { version: wanted, reading: true });
    const settle = (outcome: object) => {
      Object.assign(held, { reading: false, value: undefined, error: undefined }, outcome);
      panel.redraw();
    };
    read().then(
      (value) => settle({ value }),
      (error) => settle({ error: error.message }),
    );
  }
  const again = () => {
    held.version = undefined;
    panel.redraw();
  };
  return { value: held.value, error: held.error, again };
}

/** Keeps a run or a plan current in the store, for as long as the part is shown. */
export function useFollowed(kind: "run" | "plan", id: string): { ready?: boolean; error?: string } {
  const state = useRef<{ ready?: boolean; error?: string }>({}).current;
  useLayoutEffect(() => {
    const count = (by: number) => followers.set(id, (followers.get(id) ?? 0) + by).get(id);
    count(1);
    const follow = kind === "run" ? followRun : followPlan;
    const following = follow(panel.pilot, panel.store, id, panel.report).then(
      (begun) => {
        Object.assign(state, { ready: true, error: undefined });
        return begun;
      },
      (error) => {
        // What only could not be reached is followed again once the daemon is back.
        if (!(error instanceof ConnectionFailed)) state.error = error.message;
      },
    );
    void following.then(panel.redraw);
    return () =>
      void following.then((begun) => {
        if (begun) begun.close();
        if (count(-1)) return;
        followers.delete(id);
        panel.store.forgetItems(id);
      });
  }, [id, panel.epoch]);
  return state;
}

/** A number that rises with each event of these types, for use as a `version`. */
export function useEventCount(...types: EventType[]): number {
  const [count, setCount] = useState(0);
  useLayoutEffect(() => {
    const rise = () => setCount((before) => before + 1);
    const subscription = panel.pilot.subscribe(
      { types },
      { onEvents: rise, onError: panel.report },
    );
    // What was read before the subscription began may be old by now.
    subscription.then(rise, panel.report);
    return () => void subscription.then((begun) => begun.close(), panel.report);
  }, [panel.epoch]);
  return count;
}

/** True for a moment after `key` changes, so that a click cannot land on what has just come. */
export function useJustChanged(key: string): boolean {
  const last = useRef({ key, holds: 0 }).current;
  if (last.key !== key) {
    Object.assign(last, { key, holds: last.holds + 1 });
    setTimeout(() => {
      last.holds--;
      panel.redraw();
    }, HOLD_MS);
  }
  return last.holds > 0;
}
