import { watchFetch } from "./report-provider-errors.mjs";

// Time for the other calls of a round to ask.
const ASKING_MS = 200;

/** opencode passes each permission's answer to its own HTTP server. This sends those on. */
function answerSender(plain) {
  // It drops an answer if the idle connection that it picks is just closing.
  const send = (request) => plain(request, { keepalive: false });
  // A refusal also refuses every other request that waits, so refusals go last.
  const refusals = new Map();
  const sendRefusalsIfLast = async ({ url, headers }) => {
    await new Promise((resume) => setTimeout(resume, ASKING_MS));
    const list = new Request(url.replace(/\/[^/]+\/reply/, ""), { headers });
    const waiting = await send(list).then((response) => response.json()).catch(() => []);
    if (Array.isArray(waiting) && !waiting.every(({ id }) => refusals.has(id))) return;
    const due = [...refusals.values()];
    refusals.clear();
    for (const refusal of due) await send(refusal).catch(() => {});
  };
  return async (id, request) => {
    const { reply } = await request.clone().json();
    if (reply === "reject") refusals.set(id, request.clone());
    const { url } = request;
    const headers = new Headers(request.headers);
    const response = reply === "reject" ? Response.json(true) : await send(request);
    if (refusals.size) sendRefusalsIfLast({ url, headers });
    return response;
  };
}

export async function Pilotd() {
  const plain = globalThis.fetch;
  const sendAnswer = answerSender(plain);
  globalThis.fetch = Object.assign((to, options) => {
    const path = to instanceof Request ? new URL(to.url).pathname : "";
    const id = path.match(/^\/permission\/([^/]+)\/reply$/)?.[1];
    return id ? sendAnswer(id, to) : plain(to, options);
  }, plain);
  watchFetch();

  // These were for opencode's own start. The commands that it runs must not inherit them.
  for (const name of process.env.PILOT_START_VARIABLES?.split(" ") ?? []) delete process.env[name];
  delete process.env.PILOT_START_VARIABLES;
  return {};
}
