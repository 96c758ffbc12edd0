"""The daemon's own machine as a placement."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio.to_thread

from pilotd.placement.local_files import WorkspaceFiles
from pilotd.placement.local_tools import LocalTools, ToolsByPlan
from pilotd.processes.cgroups import RunCgroup
from pilotd.processes.hidden_home import home_folders
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher, LocalProcess
from pilotd.processes.paths import LocalPaths
from pilotd.processes.view import View, is_within
from pilotd.tools.server import ToolServer
from pilotd.tools.tool import Tool, ToolEndpoint
from pilotd_protocol import FileEntry, FilePiece


class LocalPlacement:
    """`private` are the daemon's own files, which no client may read."""

    is_remote = in_pods = False

    def __init__(self, launcher: Launcher, tools: ToolServer, private: Sequence[Path]) -> None:
        self.python = sys.executable
        self.search_path = os.environ.get("PATH", os.defpath)
        self.environment = os.environ
        self.launcher = launcher
        self._tools = tools
        self._private = private
        self._user_tools = ToolsByPlan(launcher)

    def sandbox_problem(self) -> str | None:
        return self.launcher.sandbox.problem()

    def limits_problem(self) -> str | None:
        return self.launcher.cgroups.problem

    def limiting(
        self, run_id: str, memory: int | None, processes: int | None
    ) -> AbstractAsyncContextManager[RunCgroup | None]:
        return self.launcher.cgroups.limiting(run_id, memory, processes)

    def holds_home(self, folder: str) -> bool:
        return any(is_within(home, folder) for home in home_folders(os.environ))

    async def provide(self, paths: Sequence[str]) -> None:
        """They are here already."""

    def path_of(self, path: str) -> str:
        return path

    def with_own_paths(self, text: str) -> str:
        return text

    async def user_tools(self, plan_id: str, project: str) -> LocalTools:
        return await self._user_tools.of(plan_id, project)

    async def find_program(self, name: str, search_path: str | None = None) -> str | None:
        found = shutil.which(os.path.expanduser(name), path=search_path)
        return found and os.path.abspath(found)

    async def start(self, launch: Launch) -> LocalProcess:
        return await self.launcher.start(launch)

    def paths(self, view: View) -> LocalPaths:
        return LocalPaths(view)

    async def list_folder(
        self, workspace: View, path: str, after: str, limit: int
    ) -> list[FileEntry]:
        files = WorkspaceFiles(workspace, self._private)
        return await anyio.to_thread.run_sync(files.entries, path, after, limit)

    async def read_file(self, workspace: View, path: str, offset: int, length: int) -> FilePiece:
        files = WorkspaceFiles(workspace, self._private)
        return await anyio.to_thread.run_sync(files.read, path, offset, length)

    async def expose_tools(self, tools: Callable[[], Sequence[Tool]]) -> ToolEndpoint:
        return await self._tools.open(tools)
