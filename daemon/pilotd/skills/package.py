"""Skill-Runner packages: `assets/runner.json`, and the schemas of input, parameters and output."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from pilotd.path_policy import PathPolicy
from pilotd.placement.interface import RunPaths
from pilotd.processes.paths import AS_ON_DISK
from pilotd.processes.view import is_within
from pilotd.skills.defaults import Default, missing_defaults, with_defaults
from pilotd.skills.folder import MAX_FILE_BYTES, Entry
from pilotd_protocol.decoding import BadInput, convert, decode_json, decode_text, suggestion

_MANIFEST = "assets/runner.json"
_ERRORS_SHOWN = 10


class _Entrypoint(Struct):
    prompts: dict[str, str] = {}
    result_json_filename: str | None = None


class _Runtime(Struct):
    # Each starts with a name, so none can pass for an option of uv's.
    dependencies: list[Annotated[str, Meta(pattern=r"^[A-Za-z0-9][^\n\0]*$")]] = []


class _Mcp(Struct):
    required_servers: list[str] = []


class Manifest(Struct):
    id: str
    execution_modes: Annotated[list[Literal["auto", "interactive"]], Meta(min_length=1)]
    schemas: dict[str, str] = {}
    entrypoint: _Entrypoint = msgspec.field(default_factory=_Entrypoint)
    runtime: _Runtime = msgspec.field(default_factory=_Runtime)
    mcp: _Mcp = msgspec.field(default_factory=_Mcp)


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """What a skill is run with, checked and with its defaults."""

    input: dict[str, Any]
    parameters: dict[str, Any]
    # The path of each file input that the caller gave.
    files: dict[str, str]
    # The file inputs that default to a file of the skill, with its path in the skill's folder.
    own_files: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Signature:
    """What a skill takes and returns. A plain one has no manifest, and takes anything."""

    manifest: Manifest | None = None
    schemas: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def modes(self) -> list[str]:
        return list(self.manifest.execution_modes) if self.manifest else ["auto"]

    @property
    def dependencies(self) -> list[str]:
        return self.manifest.runtime.dependencies if self.manifest else []

    def errors(self, which: str, value: Any) -> list[str]:
        from pilotd.json_schemas import misfits

        return misfits(self.schemas.get(which, {}), value, which, _ERRORS_SHOWN)

    def check(
        self,
        given: dict[str, Any],
        parameters: dict[str, Any],
        base: str | None,
        path_policy: PathPolicy,
        paths: RunPaths = AS_ON_DISK,
    ) -> Arguments:
        """`base` is what a relative file input starts from. Raises BadInput."""
        declared = self.schemas.get("input", {}).get("properties", {})
        usable = [d for d in self._defaults("input", given) if self._may_fill(d, declared)]
        inputs, problems = with_defaults(given, usable, partial(self.errors, "input"))
        parameters, more = with_defaults(
            parameters, self._defaults("parameter", parameters), partial(self.errors, "parameter")
        )
        problems += more
        files: dict[str, str] = {}
        for name, value in given.items():
            path = os.path.join(base or "", value) if isinstance(value, str) else ""
            is_file = os.path.isabs(path) and paths.file(path) is not None
            spec = declared.get(name)
            if self.manifest is None:
                files |= {name: path} if is_file else {}
            elif spec is None:
                problems.append(f'input: unknown key "{name[:100]}". {suggestion(name, declared)}')
            elif _is_inline(spec):
                continue
            elif not is_file:
                problems.append(
                    f"input.{name}: {str(value)[:300]!r} is not the absolute path of a file."
                )
            elif (suffixes := _suffixes(spec)) and not path.lower().endswith(suffixes):
                problems.append(f"input.{name}: {path} must end in {' or '.join(suffixes)}.")
            else:
                files[name] = path
        if problems:
            raise BadInput(" ".join(problems[:_ERRORS_SHOWN]))
        for name, path in files.items():
            path_policy.check(f"input.{name}", paths.locate(path))
        own = {k: v for k, v in inputs.items() if k not in given and not _is_inline(declared[k])}
        return Arguments(input=inputs, parameters=parameters, files=files, own_files=own)

    def has_file(self, name: str) -> bool:
        return False

    def _defaults(self, which: str, given: dict[str, Any]) -> list[Default]:
        return missing_defaults(self.schemas.get(which, {}), given)

    def _may_fill(self, default: Default, declared: dict[Any, Any]) -> bool:
        """A schema's author may choose a file of the skill, but none of the user's."""
        name = default.path[0]
        own = isinstance(default.value, str) and self.has_file(default.value)
        return name in declared and (_is_inline(declared[name]) or own)


@dataclass(frozen=True)
class Package(Signature):
    entry: Entry

    def has_file(self, name: str) -> bool:
        folder, path = self.entry.folder, self.entry.folder / name
        plain = not os.path.isabs(name) and ".." not in PurePath(name).parts
        return plain and os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())


def load(entry: Entry) -> Package:
    """Raises BadInput with the cause."""
    if not os.path.lexists(entry.folder / _MANIFEST):
        return Package(entry)
    manifest = convert(read_json(entry.folder, _MANIFEST), Manifest, at=_MANIFEST)
    if manifest.id != entry.skill.name:
        raise BadInput(f'{_MANIFEST}: its id must be the skill\'s name, "{entry.skill.name}".')
    schemas = {}
    for which in ("input", "parameter", "output"):
        usual = f"assets/{which}.schema.json"
        named = manifest.schemas.get(which)
        present = [name for name in (named, usual) if name and os.path.exists(entry.folder / name)]
        if present or named or which == "output":
            schemas[which] = _schema(entry.folder, [*present, named or usual][0])
    return Package(entry, manifest=manifest, schemas=schemas)


def read_json(
    folder: PurePath, name: str, limit: int = MAX_FILE_BYTES, paths: RunPaths = AS_ON_DISK
) -> Any:
    try:
        path = paths.resolve(str(folder / name))
        file = paths.file(path) if is_within(path, paths.resolve(str(folder))) else None
        if file is None:
            raise BadInput("it is missing, or outside the folder")
        if file.size > limit:
            raise BadInput(f"it is over {limit} bytes")
        return decode_json(decode_text(paths.read(path)))
    except (OSError, ValueError) as error:
        raise BadInput(f"{name[:200]}: {error}.") from None


def _schema(folder: Path, name: str) -> dict[str, Any]:
    from pilotd.json_schemas import require_valid

    require_valid(schema := read_json(folder, name), name)
    return dict(schema)


def _is_inline(spec: Any) -> bool:
    return not isinstance(spec, dict) or spec.get("x-input-source") == "inline"


def _suffixes(spec: dict[str, Any]) -> tuple[str, ...]:
    listed = spec.get("extensions")
    return tuple(str(suffix).lower() for suffix in listed) if isinstance(listed, list) else ()
