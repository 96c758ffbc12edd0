"""What a skill run must answer, and the reading of that answer. It blocks on the disk."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from pilotd.skills.package import Package, read_json
from pilotd_protocol import Artifact, Choice, Question
from pilotd_protocol.decoding import BadInput, convert

DONE = "__SKILL_DONE__"
MAX_RESULT_BYTES = 64 << 20
MAX_ARTIFACTS = 1000
_SEARCHED_FOLDERS = 2000


class _Option(msgspec.Struct):
    label: str
    value: Any = None


class _Hints(msgspec.Struct):
    kind: str = "open_text"
    prompt: str | None = None
    options: list[_Option | str] = []


@dataclass(frozen=True)
class Outcome:
    """A result with its artifacts, or a question."""

    result: dict[str, Any] | None = None
    artifacts: list[Artifact] = field(default_factory=list)
    question: Question | None = None


@dataclass(frozen=True)
class Output:
    package: Package
    workspace: Path
    interactive: bool
    # A result file from before this is another run's.
    since: float

    @property
    def form(self) -> str:
        if self.package.manifest is None:
            return "End your answer with the result. If the skill asks for JSON, give one object."
        schema = msgspec.json.encode(self.package.schemas["output"]).decode()
        rules = [
            f"When the work is done, end your answer with one JSON object that has {DONE} set to "
            f"true, and whose other fields fit this JSON Schema:\n{schema}",
            "A field with an x-type holds the path of a file that you wrote in the working folder. "
            f"If the object is very long, write it to {self._file_name} there instead.",
        ]
        if not self.interactive:
            return "\n".join([*rules, "Nobody can answer questions, so decide for yourself."])
        question = (
            f'To ask the user one question, end instead with {{"{DONE}": <false>, "message": <the '
            'question>, "ui_hints": {"kind": <"open_text", "choose_one", "confirm" or '
            '"upload_files">, "options": [{"label": <text>, "value": <text>}]}}'
        )
        return "\n".join([*rules, question])

    def parse(self, value: dict[str, Any]) -> Outcome:
        done = value.get(DONE, self.package.manifest is None or None)
        if done is True:
            return self._final(value)
        if done is not False:
            raise BadInput(f'"{DONE}" must be true{" or false" if self.interactive else ""}.')
        if not self.interactive:
            raise BadInput(f'"{DONE}" must be true: nobody can answer questions in this run.')
        return Outcome(question=_question(value))

    def fallback(self, answer: str) -> Outcome | None:
        """For a turn whose answer holds nothing that fits. Raises BadInput for a bad file."""
        if self.package.manifest is None:
            return Outcome({"text": answer.strip()}) if answer.strip() else None
        newest = max(self._result_files(), default=None)
        if newest is None or newest[0] < self.since:
            return None
        value = read_json(
            self.workspace, os.path.relpath(newest[1], self.workspace), MAX_RESULT_BYTES
        )
        if not isinstance(value, dict):
            raise BadInput(f"{self._file_name} must hold a JSON object.")
        return self._final(value)

    @property
    def _file_name(self) -> str:
        manifest = self.package.manifest
        assert manifest is not None
        return manifest.entrypoint.result_json_filename or f"{manifest.id}.result.json"

    def _result_files(self) -> Iterator[tuple[float, str]]:
        for _, (folder, inner, names) in zip(
            range(_SEARCHED_FOLDERS), os.walk(self.workspace), strict=False
        ):
            inner[:] = [name for name in inner if name[0] != "." and name != "node_modules"]
            if self._file_name in names:
                path = os.path.join(folder, self._file_name)
                yield os.lstat(path).st_mtime, path

    def _final(self, value: dict[str, Any]) -> Outcome:
        result = {key: inner for key, inner in value.items() if key != DONE}
        if errors := self.package.errors("output", result):
            raise BadInput(" ".join(errors))
        artifacts = list(self._artifacts(self.package.schemas.get("output"), result, "output"))
        if len(artifacts) > MAX_ARTIFACTS:
            raise BadInput(f"the result names more than {MAX_ARTIFACTS} files.")
        return Outcome(result, artifacts)

    def _artifacts(self, schema: Any, value: Any, where: str) -> Iterator[Artifact]:
        if not isinstance(schema, dict):
            return
        kind = schema.get("x-type")
        if isinstance(value, str) and kind in ("artifact", "artifact-manifest", "file"):
            yield (found := self._artifact(value, str(schema.get("x-role", kind)), where))
            if kind == "artifact-manifest":
                listed = read_json(self.workspace, found.path)
                if not isinstance(listed, dict):
                    raise BadInput(f"{where}: {value} must hold a flat JSON object of paths.")
                yield from (self._artifact(str(path), role, where) for role, path in listed.items())
        elif isinstance(value, dict):
            for name, inner in schema.get("properties", {}).items():
                yield from self._artifacts(inner, value.get(name), f"{where}.{name}")
        elif isinstance(value, list):
            for inner in value:
                yield from self._artifacts(schema.get("items"), inner, where)

    def _artifact(self, name: str, role: str, where: str) -> Artifact:
        path = Path(os.path.realpath(self.workspace / name.replace("\0", "?")))
        if not (path.is_relative_to(self.workspace) and os.path.isfile(path)):
            raise BadInput(f'{where}: "{name[:200]}" is not a file in the working folder.')
        return Artifact(
            str(path).encode(errors="replace").decode(), role[:200], path.stat().st_size
        )


def _question(value: dict[str, Any]) -> Question:
    message = value.get("message")
    if not isinstance(message, str) or not message.strip() or "ui_hints" not in value:
        raise BadInput('a question needs a "message" and an object "ui_hints".')
    hints = convert(value["ui_hints"], _Hints, at="ui_hints")
    given = (
        _Option(option) if isinstance(option, str) else option for option in hints.options[:50]
    )
    options = [Choice(str(o.label if o.value is None else o.value), o.label) for o in given]
    if hints.kind == "confirm" and not options:
        options = [Choice("yes", "Yes"), Choice("no", "No")]
    text = "\n".join(dict.fromkeys(filter(None, (message, hints.prompt))))
    return Question(message=text[:20_000], kind=hints.kind[:50], options=options)
