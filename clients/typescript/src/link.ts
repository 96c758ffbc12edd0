/** One WebSocket connection, from its handshake to its loss. */

import { ConnectionFailed, LinkLost, RpcError, Unauthorized } from "./errors.js";
import type { Method, Params, Result, ToolCall } from "./generated.js";

/** The part of a WebSocket that browsers and the `ws` package share. */
interface Socket {
  send(data: string): void;
  close(): void;
  /** `ws` has it. A close would wait for a peer that is gone. */
  terminate?(): void;
  addEventListener(type: "open", listener: () => void): void;
  addEventListener(type: "close", listener: (event: { code?: number }) => void): void;
  addEventListener(type: "error", listener: (event: object) => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
}

export type SocketConstructor = new (url: string, protocols: string[], options?: object) => Socket;

export interface Address {
  url: string;
  token: string;
  /** The constructor's third argument, which `ws` takes. */
  socketOptions?: object;
}

/** Returns text, or any JSON value, for the agent. An error's message reaches the agent too. */
export type ToolHandler = (call: ToolCall) => unknown;

interface Message {
  id?: number | string | null;
  method?: string;
  params?: { subscription_id?: string };
  result?: unknown;
  error?: { message: string; data?: { kind?: string } };
}

const HANDSHAKE_MS = 10_000;
const TOKEN_REVOKED = 1008;

export function toolKey(tool: Pick<ToolCall, "host" | "name" | "workspace">): string {
  return JSON.stringify([tool.host, tool.name, tool.workspace]);
}

export class Link {
  alive = true;
  /** Whether it ended because its token was revoked. */
  revoked = false;
  maxRequestBytes = Number.POSITIVE_INFINITY;
  readonly receivers = new Map<string, (method: string, params: unknown) => void>();
  readonly tools = new Map<string, ToolHandler>();
  readonly onLoss = new Set<() => void>();
  private readonly calls = new Map<Message["id"], (reply?: Message) => void>();
  private lastId = 0;
  /** Heartbeats since the last frame came. */
  private silentBeats = 0;

  private constructor(private readonly socket: Socket) {
    socket.addEventListener("message", (event) => this.receive(String(event.data)));
    socket.addEventListener("close", ({ code }) => {
      this.revoked = code === TOKEN_REVOKED;
      this.close();
    });
  }

  static dial(address: Address, Socket: SocketConstructor): Promise<Link> {
    const { url, token, socketOptions } = address;
    return new Promise((resolve, reject) => {
      // The constructor's own complaint would quote the token.
      if (!/^[\w.~+-]+$/.test(token)) {
        throw new Unauthorized("The token is empty, or holds characters that no token has.");
      }
      const socket = new Socket(url, ["pilotd", `bearer.${token}`], socketOptions);
      const timer = setTimeout(() => socket.close(), HANDSHAKE_MS);
      const fail = (event: { message?: string }) => {
        clearTimeout(timer);
        const cause = event.message || "it is not running, or it refused the token or the origin";
        reject(
          /response: 40[13]/.test(cause)
            ? new Unauthorized(`The daemon at ${url} refused the token or the origin.`)
            : new ConnectionFailed(`Cannot reach the daemon at ${url}: ${cause}.`),
        );
      };
      socket.addEventListener("error", fail);
      socket.addEventListener("close", () => fail({}));
      socket.addEventListener("open", () => {
        clearTimeout(timer);
        resolve(new Link(socket));
      });
    });
  }

  /** `onResult` runs before any later frame is read. */
  request<M extends Method>(
    method: M,
    params: Params<M>,
    onResult?: (result: Result<M>) => void,
  ): Promise<Result<M>> {
    return new Promise((resolve, reject) => {
      if (!this.alive) throw new LinkLost();
      const id = ++this.lastId;
      this.send({ id, method, params });
      this.calls.set(id, (reply) => {
        this.calls.delete(id);
        if (!reply) return reject(new LinkLost());
        if (reply.error) {
          const { kind = "internal", ...data } = reply.error.data ?? {};
          return reject(new RpcError(kind, reply.error.message, data));
        }
        onResult?.(reply.result as Result<M>);
        resolve(reply.result as Result<M>);
      });
    });
  }

  /** A pulled cable or a sleeping laptop closes no socket, so silence is tested with a call. */
  watch(seconds: number): void {
    const timer = setInterval(() => {
      this.silentBeats++;
      // A refusal is a sign of life too.
      if (this.silentBeats === 2) this.request("daemon.status", {}).catch(() => {});
      if (this.silentBeats < 4) return;
      this.socket.terminate?.();
      this.close();
    }, seconds * 250);
    this.onLoss.add(() => clearInterval(timer));
  }

  notify<M extends Method>(method: M, params: Params<M>): void {
    this.send({ method, params });
  }

  close(): void {
    if (!this.alive) return;
    this.alive = false;
    this.socket.close();
    for (const settle of [...this.calls.values()]) settle();
    for (const listener of [...this.onLoss]) listener();
  }

  private send(message: object): void {
    const frame = JSON.stringify({ jsonrpc: "2.0", ...message }, wellFormed);
    const bytes = new TextEncoder().encode(frame).length;
    if (bytes > this.maxRequestBytes) {
      const text = `The request is ${bytes} bytes; the daemon takes ${this.maxRequestBytes}.`;
      throw new RpcError("invalid_params", text);
    }
    if (this.alive) this.socket.send(frame);
  }

  private receive(frame: string): void {
    if (!this.alive) return;
    this.silentBeats = 0;
    let message: Message;
    try {
      message = JSON.parse(frame);
    } catch {
      this.close();
      return;
    }
    if (message.method === undefined) this.calls.get(message.id)?.(message);
    else if (message.id != null) void this.answer(message);
    else {
      const receiver = this.receivers.get(message.params?.subscription_id ?? "");
      receiver?.(message.method, message.params);
    }
  }

  /** Whatever goes wrong in a lent tool is the agent's to hear, and not this client's. */
  private async answer({ id, method, params }: Message): Promise<void> {
    try {
      const call = params as ToolCall;
      const handler = method === "tool.call" && this.tools.get(toolKey(call));
      if (!handler) throw new Error("This client does not offer that.");
      const value = await handler(call);
      const text = typeof value === "string" ? value : JSON.stringify(value ?? null);
      this.send({ id, result: { text } });
    } catch (error) {
      const text = (error instanceof Error && error.message) || String(error);
      this.send({ id, error: { code: -32000, message: text.slice(0, 4000) } });
    }
  }
}

/** The daemon cannot parse half a surrogate pair, so it could not say which call was at fault. */
function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;
}
