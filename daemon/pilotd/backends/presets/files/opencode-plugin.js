import { watchFetch } from "./report-provider-errors.mjs";

export async function Pilotd() {
  // opencode passes each permission's answer to its own HTTP server, and drops it if the idle
  // connection that it picks is just closing. So those requests get a connection of their own.
  const plain = globalThis.fetch;
  globalThis.fetch = Object.assign((to, options) => {
    const isAnswer = to instanceof Request && new URL(to.url).pathname.startsWith("/permission/");
    return plain(to, isAnswer ? { ...options, keepalive: false } : options);
  }, plain);
  watchFetch();

  // These were for opencode's own start. The commands that it runs must not inherit them.
  for (const name of process.env.PILOT_START_VARIABLES?.split(" ") ?? []) delete process.env[name];
  delete process.env.PILOT_START_VARIABLES;
  return {};
}
