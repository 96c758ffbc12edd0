import type { ErrorKind } from "./generated.js";

/** A call that the daemon refused. */
export class RpcError extends Error {
  override name = "RpcError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
    readonly data: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** The daemon cannot be reached, or the connection was lost during a call. */
export class ConnectionFailed extends Error {
  override name = "ConnectionFailed";
}

/** The token or the origin was refused. Browsers hide this, and report `ConnectionFailed`. */
export class Unauthorized extends ConnectionFailed {
  override name = "Unauthorized";
}

/** The socket closed before the reply came. */
export class LinkLost extends Error {}
