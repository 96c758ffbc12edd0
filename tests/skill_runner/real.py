"""A real Skill-Runner, whose engine is led through each recorded scenario by the scripted model.

docs/skill-runner.md says what the server must have.
"""

import json

DONE = {"__SKILL_DONE__": True, "summary": "Tides follow the Moon."}
REPAIR = "did not satisfy"
_TONES = [{"label": "Formal", "value": "formal"}, {"label": "Casual", "value": "casual"}]
_NOTES = [{"name": "notes", "required": True, "hint": "Text file", "accept": ".txt"}]
_REPORT = "mkdir -p artifacts && cat uploads/inputs/*/doc.txt > artifacts/report.md"


def _say(contains, value, **when):
    return {"when": {"contains": contains, **when}, "text": json.dumps(value)}


def _call(contains, round, name, text="", **arguments):
    calls = [{"name": name, "arguments": arguments}]
    return {"when": {"contains": contains, "round": round}, "text": text, "tool_calls": calls}


def _ask(contains, message, **hints):
    return _say(contains, {"__SKILL_DONE__": False, "message": message, "ui_hints": hints})


def _success(topic):
    todos = [{"content": "Write summary", "status": "in_progress", "priority": "high"}]
    return [
        _call(topic, 0, "bash", "Checking the workspace.", command="echo hello", description="Hi"),
        _call(topic, 1, "todowrite", todos=todos),
        _call(topic, 2, "read", filePath="missing.txt"),
        _say(topic, DONE),
    ]


def rules(scenario, key):
    topic, wrong = f"topic: {scenario}", {**DONE, "summary": 42}
    slow = [{**rule, "delay": 3} for rule in _success(topic)]
    return {
        "auto-success": _success(topic),
        "slow": slow,
        "cancel": [slow[0], {**_say(topic, DONE), "delay": 60}],
        "interactive": [
            _ask(topic, "Which tone?", kind="choose_one", hint="Pick one", options=_TONES),
            _say("notes.txt", DONE),
            _ask("formal", "Please attach your notes.", kind="upload_files", files=_NOTES),
        ],
        "repair-success": [_say(REPAIR, DONE), _say(topic, wrong)],
        "repair-exhausted": [_say(REPAIR, wrong), _say(topic, wrong)],
        "engine-failure": [{"status": 400}],
        "auth-api-key": [_say(topic, DONE, key=key), {"status": 401}],
        "temp-upload": [
            _call("doc.txt", 0, "bash", command=_REPORT, description="Write report"),
            _say("doc.txt", {**DONE, "summary": "done", "report_path": "artifacts/report.md"}),
        ],
    }[scenario]


class Real:
    def __init__(self, url, model):
        self.url, self.model = url, model

    def release(self, request_id):
        """Its slow job goes on by itself."""
