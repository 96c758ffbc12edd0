"""What a skill run must answer, and the reading of that answer. It blocks on the disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice
from operator import getitem
from pathlib import PurePath
from typing import Any

import msgspec

from pilotd.json_finder import find_last_array
from pilotd.placement.interface import RunPaths
from pilotd.skills.package import Package, read_json
from pilotd.storable import storable
from pilotd_protocol import Artifact, Choice, FileSlot, Question
from pilotd_protocol.decoding import BadInput, convert

DONE = "__SKILL_DONE__"
INPUTS = "inputs"
MAX_RESULT_BYTES = 64 << 20
MAX_ARTIFACTS = 1000
_SEARCHED_FOLDERS = 2000
_NOT_SEARCHED = ("node_modules", "__pycache__")
_FILE_TYPES = ("artifact", "artifact-manifest", "file")


class _Option(msgspec.Struct):
    label: str
    value: Any = None


class _Hints(msgspec.Struct):
    kind: str = "open_text"
    prompt: str | None = None
    options: list[_Option | str] = []
    files: list[FileSlot] = []


@dataclass(frozen=True)
class Outcome:
    """A result with its artifacts, or a question."""

    result: dict[str, Any] | None = None
    artifacts: list[Artifact] = field(default_factory=list)
    question: Question | None = None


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
        done = value.get(DONE, self.package.manifest is None or None)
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
        for path in self._files() if self.alone else ():
            if path.isprintable() and not PurePath(path).is_relative_to(self.workspace / INPUTS):
                with suppress(BadInput):
                    yield self._artifact(path, "file", "")

    def _final(self, value: dict[str, Any]) -> Outcome:
        result = {key: inner for key, inner in value.items() if key != DONE}
        if errors := self.package.errors("output", result):
            raise BadInput(" ".join(errors))
        if self.package.manifest is None:
            return Outcome(result, list(islice(self._written(), MAX_ARTIFACTS)))
        artifacts = list(self._artifacts([self.package.schemas["output"]], result, "output"))
        if len(artifacts) > MAX_ARTIFACTS:
            raise BadInput(f"the result names more than {MAX_ARTIFACTS} files.")
        return Outcome(result, artifacts)

    def _artifacts(self, schemas: list[Any], value: Any, where: str) -> Iterator[Artifact]:
        parts = _parts(schemas, self.package.schemas["output"])
        schema = next((part for part in parts if part.get("x-type") in _FILE_TYPES), None)
        if isinstance(value, str) and schema:
            kind = schema["x-type"]
            yield self._artifact(value, str(schema.get("x-role", kind)), where)
            if kind == "artifact-manifest":
                listed = read_json(self.workspace, value, paths=self.paths)
                if not isinstance(listed, dict):
                    raise BadInput(f"{where}: {value} must hold a flat JSON object of paths.")
                yield from (self._artifact(str(path), role, where) for role, path in listed.items())
        elif parts and isinstance(value, dict):
            for name, inner in value.items():
                fitting = [
                    part.get("properties", {}).get(name, part.get("additionalProperties"))
                    for part in parts
                ]
                yield from self._artifacts(fitting, inner, f"{where}.{name[:100]}")
        elif parts and isinstance(value, list):
            for inner in value:
                yield from self._artifacts([part.get("items") for part in parts], inner, where)

    def _artifact(self, name: str, role: str, where: str) -> Artifact:
        path = os.path.join(self.workspace, name)
        file = self.paths.file(path)
        place = PurePath(self.paths.locate(path)) if file else None
        if not (file and place and place.is_relative_to(self.paths.locate(str(self.workspace)))):
            raise BadInput(f'{where}: "{name[:200]}" is not a file in the working folder.')
        return Artifact(storable(str(place)), role[:200], file.size)


def _parts(schemas: list[Any], root: Any) -> list[dict[str, Any]]:
    """The schemas, and those that they refer to or are made of."""
    found: dict[int, dict[str, Any]] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop(0)
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        waiting += [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
        if (pointer := str(schema.get("$ref")).split("/"))[0] == "#":
            with suppress(LookupError, TypeError):
                waiting.append(reduce(getitem, pointer[1:], root))
    return list(found.values())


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
    return Question(
        message=text[:20_000], kind=hints.kind[:50], options=options, files=hints.files[:50]
    )
