export { type Client, connect, type ListMethod } from "./client.js";
export type { ConnectionState, ConnectOptions } from "./connection.js";
export { ConnectionFailed, RpcError, Unauthorized } from "./errors.js";
export { type Following, followOverview, followPlan, followRun } from "./following.js";
export * from "./generated.js";
export type { Loan } from "./lending.js";
export type { Address, SocketConstructor, ToolHandler } from "./link.js";
export { Store } from "./store.js";
export type { Subscriber, Subscription } from "./subscription.js";
