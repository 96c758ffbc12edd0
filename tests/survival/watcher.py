"""A client that follows the log when it is asked to, and is stalled in between."""

import select

from tests.support.raw_socket import Socket


class Watcher:
    def __init__(self, daemon, after):
        self._daemon = daemon
        self._after = after
        self._events = []
        self._socket = None
        self.drop()

    def drop(self):
        """Hang up without a word, and resume."""
        if self._socket:
            self._socket.raw.close()
        self._socket = Socket(self._daemon.url, self._daemon.token)
        self._socket.call("event.subscribe", after=self._after)

    def read_what_came(self):
        while select.select([self._socket.raw], [], [], 0)[0]:
            self._read()

    def catch_up(self, head):
        while self._after < head:
            self._read()
        with self._socket:
            return [event for event in self._events if event["seq"] <= head]

    def _read(self):
        batch = self._socket.receive()["params"]
        self._events += batch["events"]
        self._after = batch["through_seq"]
