"""The scripted model, on a thread of the test's."""

import json
import threading

from tests.support.scripted_model import Server


class Model:
    def __init__(self, folder, port=0):
        self._script, self._log = folder / "model.json", folder / "requests.jsonl"
        self.server = Server(self._script, port, log=self._log)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.answer()

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, *rules):
        titles = {"when": {"has_tools": False}, "text": "A title"}
        self._script.write_text(json.dumps({"rules": [titles, *rules]}))

    def refuse(self, error):
        """Give every request this reply, also one for a title or a summary."""
        self._script.write_text(json.dumps({"default": error}))

    def requests(self):
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [json.loads(line) for line in lines]

    def calls(self):
        """The requests that a provider would charge for."""
        return [request for request in self.requests() if "body" in request]

    def heard(self, since=0):
        """All that it was sent, from one of its calls on."""
        return json.dumps([call["body"] for call in self.calls()[since:]])
