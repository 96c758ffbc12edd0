"""The part of a preset that depends on the session: what it is told, and what it answers."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from pilotd.placement.interface import RunPaths
from pilotd.tools.tool import ToolEndpoint

# Settings and scripts that agents are pointed at.
FILES = Path(__file__).with_name("files")
# A script for agents that retry their provider in silence, and the notification that it sends.
ERROR_REPORTER, REPORTED_ERROR = "report-provider-errors.mjs", "_pilotd/provider_error"
_MAX_SETTINGS_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class SessionFacts:
    workspace: str
    # The user's folder, if the workspace is in a copy of it that stands at another path.
    original: str | None
    # The placement's environment, with the backend's `env` over it.
    env: Mapping[str, str]
    # Where the agent finds `FILES`.
    files: PurePath
    # The first of the preset's `state`.
    state: str
    paths: RunPaths
    tools: ToolEndpoint | None
    # The longest that a call of the daemon's tools can take.
    call_seconds: int
    reads_files: bool = True

    def text(self, path: str, otherwise: str = "") -> str:
        """`otherwise` if the file is missing, unreadable or too large for settings."""
        found = self.paths.file(path) if self.reads_files else None
        try:
            usable = found is not None and found.size <= _MAX_SETTINGS_BYTES
            return self.paths.read(path).decode(errors="replace") if usable else otherwise
        except OSError:
            return otherwise

    def project_folders(self) -> list[str]:
        """The workspace and its parents up to the top of its repository, if it is in one."""
        folders = [self.workspace, *map(str, Path(self.workspace).parents)]
        for count, folder in enumerate(folders, 1):
            if any(self.paths.glob(".git", folder)):
                return folders[:count]
        return folders[:1]

    def in_project(self, name: str) -> list[str]:
        """The paths that a pattern matches in each of the project's folders, nearest first."""
        if "\0" in name:
            return []
        return [
            os.path.join(folder, match)
            for folder in self.project_folders()
            for match in sorted(self.paths.glob(name, folder))
        ]


@dataclass(frozen=True, kw_only=True)
class SessionSetup:
    # Go over the backend's `env`, so a preset builds on what `SessionFacts.env` has there.
    env: Mapping[str, str] = field(default_factory=dict)
    # Follow the command, also one from the config.
    arguments: tuple[str, ...] = ()
    # For the transcript.
    warnings: tuple[str, ...] = ()


def with_json(env: Mapping[str, str], variable: str, ours: Any) -> dict[str, str]:
    """A variable that holds JSON settings, with ours merged into what the user has put there."""
    return {variable: json.dumps(_merged(lenient_json(env.get(variable, "")), ours))}


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over


def lenient_json(text: str) -> Any:
    """Agents allow comments and trailing commas in their settings. None if it is not JSON."""
    for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*[]}])"):
        text = re.sub(rf'("(?:\\.|[^"\\])*"?)|{extra}', r"\1", text, flags=re.DOTALL)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
