/** A connection that outlasts its sockets. */

import { ConnectionFailed, LinkLost, Unauthorized } from "./errors.js";
import type { Hello } from "./generated.js";
import { type Address, Link, type SocketConstructor } from "./link.js";

/** `lost` means that dialling was given up. The next call dials again. */
export type ConnectionState = "connected" | "reconnecting" | "lost" | "closed";

export interface ConnectOptions {
  /** Default: the global one. Node 20 has none: pass that of the `ws` package. */
  WebSocket?: SocketConstructor;
  /** The client's name, for the daemon's log. */
  name?: string;
  /** The name under which the daemon keeps your archive, seen marks and drafts. */
  viewer?: string;
  /** Seconds for which a lost connection is dialled again. Default: 60. */
  reconnectTimeout?: number;
  /** Seconds of silence after which a connection counts as lost. Default: 40. */
  silenceTimeout?: number;
  /** With `lost` comes the cause, which is `Unauthorized` for a revoked token. */
  onState?: (state: ConnectionState, cause?: Error) => void;
}

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;

export class Connection {
  /** From the latest handshake. */
  hello!: Hello;
  closed = false;
  private current?: Link;
  private dialling?: Promise<Link>;
  private readonly sleepers = new Set<() => void>();

  constructor(
    private readonly locate: () => Address | Promise<Address>,
    private readonly options: ConnectOptions,
  ) {}

  /** The live link. A first connection is tried once; a lost one, until patience ends. */
  async link(): Promise<Link> {
    if (this.current?.alive) return this.current;
    this.dialling ??= this.redial().finally(() => {
      this.dialling = undefined;
    });
    return this.dialling;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.current?.close();
    for (const wake of [...this.sleepers]) wake();
    this.options.onState?.("closed");
  }

  /** Ends early at `close`, so that no timer keeps a process alive. */
  pause(milliseconds: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, this.closed ? 0 : milliseconds);
      this.sleepers.add(wake);
    });
  }

  private async redial(): Promise<Link> {
    const patience = this.current ? (this.options.reconnectTimeout ?? 60) * 1000 : 0;
    const deadline = performance.now() + patience;
    for (let pause = FIRST_PAUSE_MS; !this.closed; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      try {
        return await this.dial();
      } catch (error) {
        if (this.closed) break;
        if (error instanceof Unauthorized || performance.now() >= deadline) {
          if (this.current) this.options.onState?.("lost", error as Error);
          throw error;
        }
      }
      await this.pause(pause);
    }
    throw new ConnectionFailed("This client is closed.");
  }

  private async dial(): Promise<Link> {
    const { name, viewer, onState, silenceTimeout = 40 } = this.options;
    if (this.current?.revoked) {
      // Only once, since a later dial may be given another token.
      this.current.revoked = false;
      throw new Unauthorized("The token has been revoked.");
    }
    const Socket = this.options.WebSocket ?? (globalThis.WebSocket as SocketConstructor);
    if (!Socket) throw new TypeError("There is no global WebSocket. Pass that of `ws`.");
    const address = await this.locate();
    const link = await Link.dial(address, Socket);
    link.watch(silenceTimeout);
    try {
      this.hello = await link.request("client.hello", { name, viewer });
      if (this.closed) throw new LinkLost();
    } catch (error) {
      link.close();
      if (!(error instanceof LinkLost)) throw error;
      throw new ConnectionFailed(`The daemon at ${address.url} hung up.`);
    }
    link.maxRequestBytes = this.hello.max_request_bytes;
    link.onLoss.add(() => {
      if (this.closed) return;
      onState?.("reconnecting");
      // A failure is told through `onState`, and to whichever calls wait.
      this.link().catch(() => {});
    });
    this.current = link;
    onState?.("connected");
    return link;
  }
}
