"""A job's files: the archives that go to the server, and the artifacts that come back. Blocks."""

import os
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import msgspec

from pilotd.skills import importing
from pilotd.skills.folder import FILE
from pilotd.skills.output import MAX_ARTIFACTS
from pilotd.skills.package import Package
from pilotd.storable import storable
from pilotd_protocol import Artifact
from pilotd_protocol.decoding import BadInput

INPUTS, PACKAGE = "inputs.zip", "skill.zip"


def pack_inputs(folder: Path, files: dict[str, str]) -> dict[str, str]:
    """Returns each input's path in the archive."""
    inside = {
        key: storable(f"inputs/{number}/{os.path.basename(path)}").replace("\\", "_")
        for number, (key, path) in enumerate(files.items())
    }
    if files:
        with _archive(folder / INPUTS) as archive:
            for key, path in files.items():
                archive.write(path, inside[key])
    return inside


def pack_skill(
    folder: Path, package: Package, inputs: dict[str, bool], parameters: list[str]
) -> None:
    """`inputs` says of each whether it is a file. A plain skill is given a manifest."""
    entry, name = package.entry, package.entry.skill.name
    # The server reads neither a byte-order mark nor CRLF, nor front matter that we mend.
    made = {FILE: entry.document.render() if entry.skill.warnings else entry.text}
    if package.manifest is None:
        sources = {
            k: {"x-input-source": "file" if file else "inline"} for k, file in inputs.items()
        }
        generated: dict[str, Any] = {
            "runner": {"id": name, "execution_modes": ["auto", "interactive"]},
            # What a schema does not declare is left out of the prompt.
            "input.schema": {"type": "object", "properties": sources},
            "parameter.schema": {"type": "object", "properties": {key: {} for key in parameters}},
            "output.schema": {"type": "object"},
        }
        made |= {f"assets/{k}.json": msgspec.json.encode(v).decode() for k, v in generated.items()}
    with _archive(folder / PACKAGE) as archive:
        for relative, text in made.items():
            archive.writestr(f"{name}/{relative}", text)
        for path in importing.files_of(entry.folder):
            relative = storable(str(path.relative_to(entry.folder)))
            if relative not in made and str(path) != entry.skill.path:
                archive.write(path, f"{name}/{relative}")


def unpack_artifacts(
    bundle: BinaryIO, names: list[str], target: Path, limit: int
) -> list[Artifact]:
    """Only those that the result lists, and never outside `target`. Raises BadInput."""
    if len(names) > MAX_ARTIFACTS:
        raise BadInput(f"there are more than {MAX_ARTIFACTS}")
    found = []
    try:
        with zipfile.ZipFile(bundle) as archive:
            entries = [archive.getinfo(name) for name in dict.fromkeys(names)]
            if sum(entry.file_size for entry in entries) > limit:
                raise BadInput(f"they are over {limit} bytes")
            for entry in entries:
                name = PurePosixPath(entry.filename)
                path = target / name
                if name.is_absolute() or {"..", ".git"} & set(name.parts) or path.resolve() != path:
                    raise BadInput(f'"{entry.filename[:200]}" leads outside {target}')
                path.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                found.append(Artifact(str(path), "artifact", entry.file_size))
    except (KeyError, zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError) as error:
        raise BadInput(str(error)[:300]) from None
    return found


def _archive(path: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False)
