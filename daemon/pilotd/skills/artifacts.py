"""The files that a package's result names. It blocks on the disk."""

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pilotd.placement.interface import RunPaths
from pilotd.skills.package import read_json
from pilotd.skills.schema_parts import (
    Schema,
    of_item,
    of_property,
    parts_of,
    properties_of,
    required_by,
)
from pilotd.storable import storable
from pilotd_protocol import Artifact
from pilotd_protocol.decoding import BadInput

_MANIFEST = "artifact-manifest"
_FILE_TYPES = ("artifact", _MANIFEST, "file")


class ArtifactFinder:
    """As on a Skill-Runner, an optional artifact that is empty or missing is skipped."""

    def __init__(self, workspace: PurePath, paths: RunPaths) -> None:
        self._workspace = workspace
        self._paths = paths
        # What to tell a person of each optional artifact that was named, and is not there.
        self.skipped: list[str] = []

    def named_by(self, result: dict[str, Any], schema: Schema) -> list[Artifact]:
        """Raises BadInput."""
        return list(dict.fromkeys(self._under([schema], schema, result, "output", required=True)))

    def at(self, name: str, role: str, where: str) -> Artifact:
        """Raises BadInput."""
        if (path := self._existing(name)) is None or (file := self._paths.file(path)) is None:
            raise BadInput(_absent(name, where))
        place = PurePath(self._paths.locate(path))
        # Skill-Runner moves such a file inside. Here that would hand out any file that is named.
        if not place.is_relative_to(self._paths.locate(str(self._workspace))):
            raise BadInput(f"{_absent(name, where)} Copy it there, and give that path.")
        return Artifact(storable(str(place)), role[:200], file.size)

    def _under(
        self, schemas: list[Any], root: Schema, value: Any, where: str, *, required: bool
    ) -> Iterator[Artifact]:
        parts = parts_of(schemas, root, value, certain=False)
        if isinstance(value, str):
            if schema := next((part for part in parts if _type(part) in _FILE_TYPES), None):
                yield from self._field(schema, value, where, required=required)
        elif parts and isinstance(value, dict):
            for name, inner in value.items():
                needed = required and any(
                    name in required_by(part) and name in properties_of(part) for part in parts
                )
                place = f"{where}.{name[:100]}"
                yield from self._under(
                    of_property(parts, name), root, inner, place, required=needed
                )
        elif parts and isinstance(value, list):
            for index, inner in enumerate(value):
                place = f"{where}[{index}]"
                yield from self._under(of_item(parts, index), root, inner, place, required=False)

    def _field(
        self, schema: Schema, name: str, where: str, *, required: bool
    ) -> Iterator[Artifact]:
        path = self._existing(name)
        if path is None and not required:
            if name.strip():
                self.skipped.append(_absent(name, where))
            return
        yield self.at(name, str(schema.get("x-role") or _type(schema)), where)
        if path is not None and _type(schema) == _MANIFEST:
            listed = read_json(self._workspace, path, paths=self._paths)
            if not isinstance(listed, dict):
                raise BadInput(f"{where}: {name[:200]} must hold a flat JSON object of paths.")
            yield from (self.at(str(entry), role, where) for role, entry in listed.items())

    def _existing(self, name: str) -> str | None:
        """The file's path. Skill-Runner forgives spaces around a name, and backslashes in it."""
        spellings = (name, name.strip().replace("\\", "/"))
        paths = (os.path.join(self._workspace, spelling) for spelling in spellings)
        return next((path for path in paths if self._paths.file(path)), None)


def _type(schema: Schema) -> str:
    return str(schema.get("x-type")).strip().lower()


def _absent(name: str, where: str) -> str:
    return f'{where}: "{name[:200]}" is not a file in the working folder.'
