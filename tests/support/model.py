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

    def requests(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]
