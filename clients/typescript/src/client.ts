import { Connection, type ConnectOptions } from "./connection.js";
import { ConnectionFailed, LinkLost } from "./errors.js";
import {
  type Hello,
  METHODS,
  type Method,
  type Namespaces,
  type Page,
  type Params,
  type Result,
} from "./generated.js";
import { Loan } from "./lending.js";
import type { Address, ToolHandler } from "./link.js";
import { type Subscriber, Subscription } from "./subscription.js";

export type ListMethod = { [M in Method]: Result<M> extends Page<unknown> ? M : never }[Method];

/** Each method of the API is a property: `await pilot.plan.approve({ plan_id, revision })`. */
export type Client = Caller & Namespaces;

const ATTEMPTS = 20;

/**
 * Connects to a daemon. A function is asked for the address at each dial.
 *
 * After a lost connection, reads and calls that take an idempotency key are repeated; others
 * throw `ConnectionFailed`.
 */
export async function connect(
  address: Address | (() => Promise<Address>),
  options: ConnectOptions = {},
): Promise<Client> {
  const locate = typeof address === "function" ? address : () => address;
  const connection = new Connection(locate, options);
  await connection.link();
  const caller = new Caller(connection);
  const spaces: Record<string, object> = {};
  for (const method of Object.keys(METHODS) as Method[]) {
    const [space, verb] = method.split(".") as [string, string];
    spaces[space] = { ...spaces[space], [verb]: (params = {}) => caller.call(method, params) };
  }
  return Object.assign(caller, spaces as unknown as Namespaces);
}

class Caller {
  constructor(private readonly connection: Connection) {}

  /** What the daemon said of itself at the latest connection. */
  get hello(): Hello {
    return this.connection.hello;
  }

  async call<M extends Method>(method: M, given: Params<M>): Promise<Result<M>> {
    const params: Record<string, unknown> = { ...given };
    const kind = METHODS[method] ?? "write";
    if (kind === "keyed") params.idempotency_key ??= newKey();
    for (let failures = 0; failures < ATTEMPTS; ) {
      const link = await this.connection.link();
      const began = performance.now();
      try {
        return await link.request(method, params as Params<M>);
      } catch (error) {
        if (!(error instanceof LinkLost)) throw error;
      }
      if (kind === "write") break;
      const waited = (performance.now() - began) / 1000;
      // A long wait that is cut now and then is not a failing call.
      failures = waited < 1 ? failures + 1 : 0;
      if (typeof params.timeout === "number") params.timeout = Math.max(0, params.timeout - waited);
    }
    throw new ConnectionFailed(
      `The connection was lost during ${method}, which may have been done.`,
    );
  }

  /** Reads a list's pages until it ends or has `enough` items. `seq` is that of the first page. */
  async list<M extends ListMethod>(
    method: M,
    params: Params<M>,
    enough = Number.POSITIVE_INFINITY,
  ): Promise<Result<M>> {
    const read = (more: object) =>
      this.call(method, { limit: Math.min(enough, 1000), ...params, ...more });
    const whole: Page<unknown> = await read({});
    while (whole.next_cursor !== null && whole.items.length < enough) {
      const page: Page<unknown> = await read({ cursor: whole.next_cursor });
      whole.items.push(...page.items);
      whole.next_cursor = page.next_cursor;
    }
    return whole as Result<M>;
  }

  async subscribe(params: Params<"event.subscribe">, to: Subscriber): Promise<Subscription> {
    const subscription = new Subscription(this.connection, params, to);
    await subscription.attach();
    return subscription;
  }

  /** Offers `handler` to runs as the tool `HOST_NAME`. */
  async lend(tool: Params<"tool.register">, handler: ToolHandler): Promise<Loan> {
    const loan = new Loan(this.connection, tool, handler);
    await loan.register();
    return loan;
  }

  /** Ends subscriptions and loans. Runs and plans go on. */
  close(): void {
    this.connection.close();
  }
}

/** `randomUUID` is missing from pages that are not served securely. */
function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
