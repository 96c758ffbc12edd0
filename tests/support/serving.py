"""Servers of the standard library, run in a thread."""

import threading


class Serving:
    """Makes a server serve for the length of a `with` block. List it before the server's class."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
