"""A worker as the `Placement` of the runs that use it."""

import json
import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.hosts import Address
from pilotd.placement.interface import Placement, UserTools
from pilotd.pools import bundle
from pilotd.pools.paths import NodePaths
from pilotd.pools.process import NodeProcess
from pilotd.pools.promises import PoolPromises
from pilotd.pools.worker import Worker
from pilotd.pools.workspace import Transfers
from pilotd.processes.launch import Launch
from pilotd.processes.private_network import PROXY_PORT, Exits
from pilotd.processes.view import View, is_within
from pilotd.proxy import sockets
from pilotd.store.journal import Journal
from pilotd.tools.tool import Tool, ToolEndpoint
from pilotd.worker import descriptors
from pilotd.worker.calls import TOOLS
from pilotd.worker.link import Channel
from pilotd.worker.selection import stamp
from pilotd_protocol import FailureKind

_PROXY_PORTS = 4000


class WorkerPlacement(PoolPromises):
    """`local` is the daemon's machine, where the tools and the proxy stay."""

    is_remote = True

    def __init__(self, worker: Worker, local: Placement, journal: Journal, caches: Path) -> None:
        super().__init__(worker.job.config)
        self.worker = worker
        self.transfers = Transfers(worker, caches)
        # The daemon's folder that the workspace stands for, and the runs that work there.
        self.tree: Path | None = None
        self.users = 0
        # The plan's setup, once that has run here.
        self.prepared_by: str | None = None
        self.preparing = anyio.Lock(fast_acquire=True)
        self._local = local
        self._journal = journal
        # The daemon's files and folders that the node has been given, and each file's stamp.
        self._provided: set[str] = set()
        self._stamps: dict[Path, int] = {}
        self._providing = anyio.Lock(fast_acquire=True)

    @property
    def python(self) -> str:
        return self.worker.node.python

    @property
    def environment(self) -> Mapping[str, str]:
        return self.worker.node.environment

    @property
    def search_path(self) -> str:
        return self.environment.get("PATH", os.defpath)

    @property
    def view(self) -> View:
        return View(self.worker.node.tree, str(self.tree))

    async def user_tools(self, plan_id: str, project: str) -> UserTools:
        return await self._local.user_tools(plan_id, project)

    async def find_program(self, name: str, search_path: str | None = None) -> str | None:
        found: str | None = await self.worker.call("which", name, search_path)
        return found

    async def start(self, launch: Launch) -> NodeProcess:
        # A run must be on disk before it has any effect, or a crash would repeat it unasked.
        await self._journal.committed()
        node = self.worker.node
        if confinement := launch.confinement:
            self.require_confinable(confinement, node.sandbox_problem, self.worker.node_name)
            shown = (*confinement.readable, node.code, node.provided, *self.transfers.borrowed)
            launch = replace(launch, confinement=replace(confinement, readable=shown))
        process = NodeProcess(self.worker, talks=launch.conversational)
        # The processes of a pod share its loopback.
        port = PROXY_PORT + process.number // 2 % _PROXY_PORTS
        await process.start(launch, Exits.of(launch, os.environ, port))
        return process

    def paths(self, view: View) -> NodePaths:
        return NodePaths(view, self.worker)

    def path_of(self, path: str) -> str:
        node = self.worker.node
        if is_within(path, str(self.tree)):
            return self.view.as_seen(path)
        if is_within(path, str(bundle.PACKAGE)):
            return View(node.code, str(bundle.PACKAGE.parent)).as_seen(path)
        return node.provided + path

    def with_own_paths(self, text: str) -> str:
        names = sorted({str(self.tree), *self._provided}, key=len, reverse=True)
        found = rf"(?<![\w./-])({'|'.join(map(re.escape, names))})(?![\w-])"
        return re.sub(found, lambda match: self.path_of(match[0]), text)

    async def provide(self, paths: Sequence[str]) -> None:
        if inside := [path for path in paths if is_within(path, str(self.tree))]:
            await self.transfers.send_also(inside)
        try:
            async with self._providing:
                for path in (path for path in paths if path not in inside):
                    self._provided.add(path)
                    for file, info in await anyio.to_thread.run_sync(self._files_in, path):
                        if self._stamps.get(file) != stamp(info):
                            there, mode = self.path_of(str(file)), info.st_mode & 0o700
                            await self.worker.upload(file, there, mode)
                            self._stamps[file] = stamp(info)
        except OSError as error:
            message = f"{path} could not be sent to the worker: {error.strerror}."
            raise RunFailed(FailureKind.START_FAILED, message, "Mend that, and retry.") from None

    async def expose_tools(self, tools: Callable[[], Sequence[Tool]]) -> ToolEndpoint:
        here, node = await self._local.expose_tools(tools), self.worker.node
        parts = urlsplit(here.http.url or "")
        address = Address(parts.hostname or "", parts.port or 0)
        self.worker.listeners[json.dumps(TOOLS)] = partial(_connect, address)
        url = parts._replace(netloc=f"127.0.0.1:{node.tools_port}").geturl()
        _, *flags, bridge, _ = here.stdio.command or []
        command = [node.python, *flags, self.path_of(bridge), url]
        return replace(
            here,
            http=msgspec.structs.replace(here.http, url=url),
            stdio=msgspec.structs.replace(here.stdio, command=command),
        )

    def _files_in(self, path: str) -> list[tuple[Path, os.stat_result]]:
        """Links inside a folder are left out, since they could lead to any file. Blocks."""
        if os.path.isfile(path):
            return [(Path(path), os.stat(path))]
        found = []
        for folder, inner, names in os.walk(path):
            inner[:] = [name for name in inner if Path(folder, name) != self.tree]
            for file in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    found += [(file, info)] if stat.S_ISREG((info := file.lstat()).st_mode) else []
        return found


async def _connect(address: Address, channel: Channel) -> None:
    try:
        await descriptors.join(await sockets.connect(address), channel)
    except OSError:
        channel.close()
