// opencode passes each permission's answer to its own HTTP server, and drops it if the idle
// connection that it picks is just closing. So those requests get a connection of their own.
const plain = globalThis.fetch;
globalThis.fetch = Object.assign((to, options) => {
  const isAnswer = to instanceof Request && new URL(to.url).pathname.startsWith("/permission/");
  return plain(to, isAnswer ? { ...options, keepalive: false } : options);
}, plain);

// The commands that opencode runs get the user's own options, without this file.
process.env.BUN_OPTIONS = process.env.USERS_BUN_OPTIONS;
if (!process.env.USERS_BUN_OPTIONS) delete process.env.BUN_OPTIONS;
delete process.env.USERS_BUN_OPTIONS;
