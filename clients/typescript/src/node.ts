/** Finds the daemon as pilotctl does: through its state folder, or `PILOTD_URL`. */

import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { type Client, connect } from "./client.js";
import type { ConnectOptions } from "./connection.js";
import { ConnectionFailed, Unauthorized } from "./errors.js";
import type { Address } from "./link.js";

export * from "./index.js";

export interface LocalOptions extends ConnectOptions {
  /** Default: `PILOTD_STATE_DIR`, or the user's state folder. It outranks `PILOTD_URL`. */
  stateDir?: string;
  /** Default: the owner's. */
  token?: string;
}

// The daemon bounds its frames, by limits that its operator may raise.
const UNBOUNDED = { maxPayload: 0 };

export function connectLocal(options: LocalOptions = {}): Promise<Client> {
  // Looked up at each dial, since a restarted daemon may have another port.
  return connect(() => localAddress(options), options);
}

/** The URL of the run panel, for an iframe or a webview. It holds the token. */
export async function panelUrl(
  settings: Partial<Record<"run" | "plan" | "workspace" | "viewer" | "theme", string>> = {},
  options: LocalOptions = {},
): Promise<string> {
  const { url, token } = await localAddress(options);
  const page = `${url.replace(/^ws/, "http").replace(/\/$/, "")}/panel`;
  const given = Object.entries({ token, ...settings }).filter(([, value]) => value);
  return `${page}#${new URLSearchParams(given)}`;
}

/** Where the daemon is now, with its token. */
export async function localAddress({ stateDir, token }: LocalOptions = {}): Promise<Address> {
  const { PILOTD_URL: url, PILOTD_TOKEN, PILOTD_CA_FILE } = process.env;
  if (url && !stateDir) {
    // The local token is never sent to a URL that someone typed.
    const given = token || PILOTD_TOKEN;
    if (!given) throw new Unauthorized(`A token is needed for ${url}. Set PILOTD_TOKEN.`);
    const trust = PILOTD_CA_FILE ? { ca: await readFile(PILOTD_CA_FILE) } : {};
    return { url, token: given.trim(), socketOptions: { ...UNBOUNDED, ...trust } };
  }
  const folder = stateFolder(stateDir);
  try {
    const endpoint = JSON.parse(await readFile(join(folder, "endpoint.json"), "utf8"));
    // The file outlives a crash, and its port may be another program's by now.
    if (!isRunning(endpoint.pid)) throw new Error("its process has ended");
    const pinned = endpoint.certificate && {
      ca: endpoint.certificate,
      allowPartialTrustChain: true,
      checkServerIdentity: () => undefined,
    };
    return {
      url: endpoint.url,
      token: token ?? (await readFile(join(folder, "token"), "utf8")).trim(),
      socketOptions: { ...UNBOUNDED, ...pinned },
    };
  } catch (cause) {
    const hint = "Start one with `pilotctl daemon start`.";
    throw new ConnectionFailed(`No daemon can be found on ${folder}. ${hint}`, { cause });
  }
}

function stateFolder(given: string | undefined): string {
  const chosen = given || process.env.PILOTD_STATE_DIR;
  if (chosen) return resolve(chosen.replace(/^~(?=\/|$)/, homedir()));
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/state";
  return join(process.env.XDG_STATE_HOME || join(homedir(), usual), "pilotd");
}

/** Signal 0 only asks. A daemon of another user answers EPERM. */
function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}
