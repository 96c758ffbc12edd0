// opencode and Qwen Code retry a failing provider without a word to their ACP client. Loaded into
// the agent, this reports each refused request for a model's answer. It changes no request.
import { subscribe } from "node:diagnostics_channel";
import { brotliDecompressSync, unzipSync } from "node:zlib";

const FOR_A_MODEL = /(\/chat\/completions|\/messages|\/responses|[gG]enerateContent)(\?|$)/;
// An MCP server over SSE takes its messages at such a path too.
const FOR_MCP = /[?&]session_?id=/i;
const MAX_BODY = 16384;

function isForAModel(method, url) {
  return method?.toUpperCase() === "POST" && FOR_A_MODEL.test(url) && !FOR_MCP.test(url);
}

function report(status, retryAfter, body) {
  const params = { status, retry_after: retryAfter, message: body.slice(0, MAX_BODY) };
  const notice = { jsonrpc: "2.0", method: "_pilotd/provider_error", params };
  process.stdout.write(`${JSON.stringify(notice)}\n`);
}

export function watchFetch() {
  const plain = globalThis.fetch;
  globalThis.fetch = Object.assign(async (to, options) => {
    const response = await plain(to, options);
    if (response.status >= 400 && isForAModel(options?.method ?? to?.method, response.url)) {
      const body = await response.clone().text().catch(() => "");
      report(response.status, response.headers.get("retry-after"), body);
    }
    return response;
  }, plain);
}

// Qwen Code brings a fetch of its own, which publishes on these channels.
function watchUndici() {
  const refused = new WeakMap();
  subscribe("undici:request:headers", ({ request, response }) => {
    if (response.statusCode < 400 || !isForAModel(request.method, request.path)) return;
    const words = response.headers.map(String);
    const header = (name) => words.find((_, at) => at % 2 && words[at - 1].toLowerCase() === name);
    refused.set(request, { status: response.statusCode, header, chunks: [] });
  });
  subscribe("undici:request:bodyChunkReceived", ({ request, chunk }) => {
    refused.get(request)?.chunks.push(Buffer.from(chunk));
  });
  const ended = ({ request }) => {
    if (!refused.has(request)) return;
    const { status, header, chunks } = refused.get(request);
    refused.delete(request);
    const encoding = header("content-encoding");
    let body = Buffer.concat(chunks);
    try {
      if (encoding) body = (encoding === "br" ? brotliDecompressSync : unzipSync)(body);
    } catch {
      body = "";
    }
    report(status, header("retry-after"), String(body));
  };
  subscribe("undici:request:trailers", ended);
  subscribe("undici:request:error", ended);
}

// Node's options also reach the commands that the agent runs, which are left alone.
if (!globalThis.Bun && process.argv.includes("--acp")) watchUndici();
