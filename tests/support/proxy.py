"""A loopback proxy that cuts each connection after some bytes from the server."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class CuttingProxy:
    def __init__(self, url, budget):
        """`budget()` gives the bytes that the next connection may receive."""
        self.cuts = 0
        self.drop_containing = None
        self._target = (urlsplit(url).hostname, urlsplit(url).port)
        self._budget = budget
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{urlsplit(url).scheme}://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                daemon = socket.create_connection(self._target)
                for ends in ((client, daemon, float("inf")), (daemon, client, self._budget())):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, budget):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.drop_containing and self.drop_containing in data:
                    self.drop_containing, budget = None, 0
                if len(data) > budget:
                    self.cuts += 1
                    sink.sendall(data[:budget])
                    break
                sink.sendall(data)
                budget -= len(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
