/** A stream of events that resumes by itself. */

import type { Connection } from "./connection.js";
import { LinkLost, RpcError } from "./errors.js";
import type { Event, EventBatch, EventClosed, Params, Subscribed } from "./generated.js";
import type { Link } from "./link.js";

export interface Subscriber {
  /** Gets each event once and in order, across lost connections and restarts. */
  onEvents(events: Event[]): void;
  /** The subscription has ended. After `cursor_expired`, read afresh and subscribe again. */
  onError(error: Error): void;
}

export class Subscription {
  private readonly params: Params<"event.subscribe">;
  private detach?: () => void;
  private closed = false;

  constructor(
    private readonly connection: Connection,
    params: Params<"event.subscribe">,
    private readonly subscriber: Subscriber,
  ) {
    // A replay from the start passes through what has been pruned, also when it resumes.
    this.params = params.after === 0 ? { ...params, allow_gaps: true } : { ...params };
  }

  async attach(): Promise<void> {
    while (!this.closed) {
      const link = await this.connection.link();
      try {
        await link.request("event.subscribe", this.params, (reply) => this.adopt(link, reply));
        return;
      } catch (error) {
        if (!(error instanceof LinkLost)) throw error;
      }
    }
  }

  close(): void {
    this.closed = true;
    this.detach?.();
    this.detach = undefined;
  }

  private adopt(link: Link, { subscription_id, seq, log_id }: Subscribed): void {
    Object.assign(this.params, { after: seq, log_id });
    const resume = () => void this.attach().catch((error) => this.fail(error));
    link.onLoss.add(resume);
    link.receivers.set(subscription_id, (method, params) => this.deliver(method, params));
    this.detach = () => {
      link.onLoss.delete(resume);
      link.receivers.delete(subscription_id);
      link.notify("event.unsubscribe", { subscription_id });
    };
    if (this.closed) this.close();
  }

  private deliver(method: string, params: unknown): void {
    if (method === "event.batch") {
      const batch = params as EventBatch;
      this.params.after = batch.through_seq;
      if (batch.events.length) this.subscriber.onEvents(batch.events);
    } else if (method === "event.closed") {
      const { kind } = params as EventClosed;
      this.fail(new RpcError(kind, `The daemon ended the subscription: ${kind}.`));
    }
  }

  private fail(error: Error): void {
    if (this.closed || this.connection.closed) return;
    this.close();
    this.subscriber.onError(error);
  }
}
