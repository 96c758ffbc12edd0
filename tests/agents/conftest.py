import json
import threading

import pytest

from tests.support.scripted_model import Server


class Model:
    def __init__(self, folder):
        self._script, self._log = folder / "model.json", folder / "requests.jsonl"
        self.server = Server(self._script, log=self._log)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.answer()

    def answer(self, *rules):
        titles = {"when": {"has_tools": False}, "text": "A title"}
        self._script.write_text(json.dumps({"rules": [titles, *rules]}))

    def requests(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def model(tmp_path):
    model = Model(tmp_path)
    with model.server:
        threading.Thread(target=model.server.serve_forever, args=[0.05], daemon=True).start()
        yield model
        model.server.shutdown()
