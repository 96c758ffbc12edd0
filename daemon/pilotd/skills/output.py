"""What a skill run must answer, and the reading of that answer. It blocks on the disk."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

import msgspec

from pilotd.json_finder import find_last_array
from pilotd.placement.interface import RunPaths
from pilotd.skills.artifacts import ArtifactFinder
from pilotd.skills.package import Package, read_json
from pilotd_protocol import Artifact, Choice, FileSlot, Question
from pilotd_protocol.decoding import BadInput, convert

DONE = "__SKILL_DONE__"
INPUTS = "inputs"
MAX_RESULT_BYTES = 64 << 20
MAX_ARTIFACTS = 1000
_SEARCHED_FOLDERS = 2000
_NOT_SEARCHED = ("node_modules", "__pycache__")
_MAX_HINTS = 50


@dataclass(frozen=True)
class Outcome:
    """A result with its artifacts, or a question."""

    result: dict[str, Any] | None = None
    artifacts: list[Artifact] = field(default_factory=list)
    question: Question | None = None
    # A sentence for each optional artifact that the result names, and that is not there.
    skipped: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Output:
    package: Package
    # As the run sees it.
    workspace: PurePath
    interactive: bool
    # A result file from before this is another run's.
    since: float
    # False in a folder that other runs may write to.
    alone: bool
    paths: RunPaths
    out_of_repairs: Callable[[], bool]

    @property
    def form(self) -> str:
        if self.package.manifest is None:
            return "End your answer with the result. If the skill asks for JSON, give one object."
        schema = msgspec.json.encode(self.package.schemas["output"]).decode()
        rules = [
            f"When the work is done, end your answer with one JSON object that has {DONE} set to "
            f"true, and whose other fields fit this JSON Schema:\n{schema}",
            "A field with an x-type holds the path of a file that you wrote in the working folder.",
        ]
        if self.alone:
            rules.append(f"If the object is very long, write it to {self._file_name} instead.")
        if not self.interactive:
            return "\n".join([*rules, "Nobody can answer questions, so decide for yourself."])
        question = (
            f'To ask the user one question, end instead with {{"{DONE}": <false>, "message": <the '
            'question>, "ui_hints": {"kind": <"open_text", "choose_one", "confirm" or '
            '"upload_files">, "options": [{"label": <text>, "value": <text>}]}}'
        )
        return "\n".join([*rules, question])

    def parse(self, value: dict[str, Any]) -> Outcome:
        # Skill-Runner too asks for the marker, and in the end takes a result that lacks only that.
        implied = self.package.manifest is None or self.out_of_repairs()
        done = value.get(DONE, implied or None)
        if done is True:
            return self._final(value)
        if done is not False:
            raise BadInput(f'"{DONE}" must be true{" or false" if self.interactive else ""}.')
        if not self.interactive:
            raise BadInput(f'"{DONE}" must be true: nobody can answer questions in this run.')
        return Outcome(question=_question(value))

    def whole(self, answer: str) -> Outcome | None:
        """Take a plain skill's array of objects whole, or its last item would be the result."""
        if self.package.manifest is not None or (array := find_last_array(answer)) is None:
            return None
        return self.fallback(answer) if array.error else self._final({"items": array.value})

    def fallback(self, answer: str) -> Outcome | None:
        """For a turn whose answer holds nothing that fits. Raises BadInput for a bad file."""
        if self.package.manifest is None:
            return self._final({"text": answer.strip()}) if answer.strip() else None
        newest = max(self._result_files(), default=None)
        if newest is None or newest[0] < self.since:
            return None
        name = os.path.relpath(newest[1], self.workspace)
        value = read_json(self.workspace, name, MAX_RESULT_BYTES, self.paths)
        if not isinstance(value, dict):
            raise BadInput(f"{self._file_name} must hold a JSON object.")
        return self._final(value)

    @property
    def _file_name(self) -> str:
        manifest = self.package.manifest
        assert manifest is not None
        return manifest.entrypoint.result_json_filename or f"{manifest.id}.result.json"

    def _files(self) -> Iterator[str]:
        folders = self.paths.walk(
            str(self.workspace), lambda name: name[0] != "." and name not in _NOT_SEARCHED
        )
        return chain.from_iterable(islice(folders, _SEARCHED_FOLDERS))

    def _result_files(self) -> Iterator[tuple[float, str]]:
        for path in self._files():
            if os.path.basename(path) == self._file_name and (file := self.paths.file(path)):
                yield file.modified, path

    def _written(self) -> Iterator[Artifact]:
        """A plain skill cannot name its files, so all that it left in its own folder count."""
        finder = ArtifactFinder(self.workspace, self.paths)
        for path in self._files() if self.alone else ():
            if path.isprintable() and not PurePath(path).is_relative_to(self.workspace / INPUTS):
                with suppress(BadInput):
                    yield finder.at(path, "file", "")

    def _final(self, value: dict[str, Any]) -> Outcome:
        result = {key: inner for key, inner in value.items() if key != DONE}
        if errors := self.package.errors("output", result):
            raise BadInput(" ".join(errors))
        if self.package.manifest is None:
            return Outcome(result, list(islice(self._written(), MAX_ARTIFACTS)))
        finder = ArtifactFinder(self.workspace, self.paths)
        artifacts = finder.named_by(result, self.package.schemas["output"])
        if len(artifacts) > MAX_ARTIFACTS:
            raise BadInput(f"the result names more than {MAX_ARTIFACTS} files.")
        return Outcome(result, artifacts, skipped=finder.skipped)


def _question(value: dict[str, Any]) -> Question:
    """As on a Skill-Runner, a hint of the wrong form is dropped, and the question stands."""
    message, hints = value.get("message"), value.get("ui_hints")
    if not isinstance(message, str) or not message.strip() or not isinstance(hints, dict):
        raise BadInput('a question needs a "message" and an object "ui_hints".')
    kind = _text(hints, "kind") or "open_text"
    options = []
    for entry in _entries(hints, "options"):
        option = entry if isinstance(entry, dict) else {"label": entry}
        if label := _text(option, "label"):
            options.append(
                Choice(label if option.get("value") is None else str(option["value"]), label)
            )
    if kind == "confirm" and not options:
        options = [Choice("yes", "Yes"), Choice("no", "No")]
    files = []
    for entry in _entries(hints, "files"):
        with suppress(BadInput):
            files.append(convert(entry, FileSlot))
    text = "\n".join(dict.fromkeys(filter(None, (message, _text(hints, "prompt")))))
    return Question(message=text[:20_000], kind=kind[:50], options=options, files=files)


def _text(hints: dict[str, Any], key: str) -> str:
    return hints[key] if isinstance(hints.get(key), str) else ""


def _entries(hints: dict[str, Any], key: str) -> list[Any]:
    return hints[key][:_MAX_HINTS] if isinstance(hints.get(key), list) else []
