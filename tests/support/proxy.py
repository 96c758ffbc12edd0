"""Loopback proxies: one that cuts connections, and one that only records what it is sent."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.serving import Serving


class RecordingProxy(Serving, socketserver.ThreadingTCPServer):
    """An HTTP proxy that forwards nothing. `requests` has the head of each request."""

    daemon_threads = True

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.server.requests.append(self.request.recv(65536).decode(errors="replace"))
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests = []
        url = f"http://127.0.0.1:{self.server_address[1]}"
        self.env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url)


class CuttingProxy:
    """Cuts each connection after some bytes from the server."""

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
