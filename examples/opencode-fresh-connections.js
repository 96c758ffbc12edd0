// An opencode plugin, for ~/.config/opencode/plugins/. opencode passes each permission's answer to
// its own HTTP server, and drops it if the idle connection that it picks is just closing.
export async function FreshConnections() {
  const plain = globalThis.fetch;
  globalThis.fetch = (to, options) => {
    const isAnswer = to instanceof Request && new URL(to.url).pathname.startsWith("/permission/");
    return plain(to, isAnswer ? { ...options, keepalive: false } : options);
  };
  return {};
}
