"""A web server for contained work to reach. It is also an index with one Python package."""

import io
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.serving import Serving

WHEEL = "tides-1.0-py3-none-any.whl"


def _wheel():
    files = {
        "tides.py": "HIGH = 42\n",
        "tides-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tides\nVersion: 1.0\n",
        "tides-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tides-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


class Web(Serving, ThreadingHTTPServer):
    """`requests` has the line and the headers of each. `files` is where its index links to."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append((self.requestline, self.headers))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello"
            if "/simple/" in self.path:
                body = f'<a href="{self.server.files}/{WHEEL}">{WHEEL}</a>'.encode()
            elif self.path.endswith(WHEEL):
                body = _wheel()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_POST = do_HEAD = do_GET

        def do_CONNECT(self):
            """As an upstream proxy, which itself answers through the tunnel."""
            self.server.requests.append((self.requestline, self.headers))
            self.send_response(200)
            self.end_headers()
            self.close_connection = False

        def log_message(self, *_):
            pass

    def __init__(self, host):
        super().__init__((host, 0), self.Handler)
        self.port, self.requests, self.files = self.server_address[1], [], ""
