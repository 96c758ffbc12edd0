"""Tries what runs depend on, in the daemon's own environment."""

import os
import shutil
from collections.abc import Iterator

import anyio

from pilotd.backends.catalog import Catalog
from pilotd.backends.entry import BackendEntry
from pilotd.config.source import ConfigSource
from pilotd.placement.interface import OwnMachine
from pilotd.placement.sandbox_policy import SandboxPolicy
from pilotd.pools.checks import check_node
from pilotd.pools.service import Pools, nodes_of
from pilotd.processes import cgroups
from pilotd.processes.bubblewrap import remedy
from pilotd.state_folder import StateFolder
from pilotd.storable import storable
from pilotd.upkeep.health import Health
from pilotd.upkeep.scheduled_backups import ScheduledBackups
from pilotd.workspaces.git import Git
from pilotd_protocol import Check, Diagnosis, RpcError
from pilotd_protocol.decoding import BadInput

_ADD_TO_PATH = "Install it. Under systemd, add its folder with `pilotctl service install`."


class Doctor:
    def __init__(
        self,
        source: ConfigSource,
        catalog: Catalog,
        placement: OwnMachine,
        pools: Pools,
        health: Health,
        git: Git,
        folder: StateFolder,
        backups: ScheduledBackups,
    ) -> None:
        self._folder = folder
        self._backups = backups
        self._source = source
        self._catalog = catalog
        self._placement = placement
        self._pools = pools
        self._health = health
        self._program = git

    async def examine(self) -> Diagnosis:
        catalog = self._catalog
        backends = [catalog.backends[name] for name in catalog.names() if name in catalog.backends]
        # One whose profiles all name a pool need not be installed here.
        backends = [one for one in backends if one.installed or not self._is_only_on_pools(one)]
        tried: dict[str, Check] = {}
        on_nodes: dict[tuple[str, str], Check] = {}

        async def note(backend: BackendEntry) -> None:
            tried[backend.name] = await self._backend(backend)

        async def note_node(pool: str, node: str) -> None:
            on_nodes[pool, node] = await check_node(self._pools, pool, node, programs)

        programs = {name: b.program for name, b in catalog.backends.items() if b.program}
        nodes = [(name, n) for name, pool in catalog.config.pools.items() for n in nodes_of(pool)]
        async with anyio.create_task_group() as tasks:
            for backend in backends:
                tasks.start_soon(note, backend)
            for pool, node in nodes:
                tasks.start_soon(note_node, pool, node)
        database = await self._database()
        checks = [self._config(), self._storage(), database, self._sandbox(), await self._git()]
        checks += filter(None, (self._limits(), self._backups.check()))
        checks += self._programs()
        checks += [tried[backend.name] for backend in backends]
        checks += [on_nodes[place] for place in nodes]
        if not (backends or nodes):
            message = f"No agent is in the config, or on PATH ({os.environ.get('PATH', '')})."
            checks.append(Check("backends", "warning", storable(message), _ADD_TO_PATH))
        return Diagnosis(checks)

    def _is_only_on_pools(self, backend: BackendEntry) -> bool:
        profiles = self._catalog.config.profiles.items()
        pools = [one.pool for name, one in profiles if (one.backend or name) == backend.name]
        return bool(pools) and all(pools)

    async def _backend(self, backend: BackendEntry) -> Check:
        name, catalog = f"backend {backend.name}", self._catalog
        try:
            failure = await backend.diagnose(catalog.limits, catalog.rules(backend.name))
        except RpcError as error:
            return Check(name, "error", str(error))
        if failure is not None:
            return Check(name, "error", failure.message, failure.hint)
        known = backend.known
        return backend.warning() or Check(
            name, "ok", " ".join(filter(None, (known.agent, known.version))) or "It starts."
        )

    def _config(self) -> Check:
        try:
            if self._source.load() != self._catalog.config:
                hint = "Apply it with `pilotctl daemon reload`."
                return Check("config", "warning", "The file has changed since it was read.", hint)
        except BadInput as error:
            return Check("config", "error", str(error), "The next start would fail. Mend the file.")
        return Check("config", "ok", storable(str(self._source.in_use or "There is no file.")))

    def _storage(self) -> Check:
        if (problem := self._health.problem()) and not self._health.damage:
            return Check(
                "storage",
                "error",
                problem,
                "Free some space; `caches` in the state folder can go. Then prune old runs.",
            )
        return Check("storage", "ok", "It can be written.")

    async def _database(self) -> Check:
        try:
            await self._health.check_database()
        except OSError as error:
            return Check("database", "error", f"It cannot be checked: {error.strerror}.")
        if damage := self._health.damage:
            hint = f"Stop the daemon. {self._folder.way_to_restore()}"
            return Check("database", "error", f"{damage[0].upper()}{damage[1:]}.", storable(hint))
        return Check("database", "ok", "It passes SQLite's integrity check.")

    def _limits(self) -> Check | None:
        profiles = map(self._catalog.rules, (None, *self._catalog.names()))
        if not any(rules.memory_limit or rules.process_limit for rules in profiles):
            return None
        if problem := self._placement.limits_problem():
            message = f"memory_limit and process_limit do not hold: {problem}."
            return Check("limits", "warning", message, cgroups.REMEDY)
        return Check("limits", "ok", "Runs with a limit get a cgroup of their own.")

    def _sandbox(self) -> Check:
        reason = SandboxPolicy.of(self._catalog.rules(None), self._placement).reason
        if reason is None:
            return Check("sandbox", "ok", "bubblewrap works.")
        hint = f"{remedy(reason)} Until then, agents can approve themselves."
        return Check("sandbox", "warning", f"Runs are not confined: {reason}.", hint)

    async def _git(self) -> Check:
        try:
            return Check("git", "ok", storable(await self._program.require_version()))
        except RpcError as error:
            return Check("git", "error", storable(str(error)), _ADD_TO_PATH)

    def _programs(self) -> Iterator[Check]:
        config = self._catalog.config
        commands = {
            f"MCP server {n}": s.command for n, s in config.mcp_servers.items() if s.command
        }
        commands |= {
            f"notification {n}": t.command for n, t in config.notifications.items() if t.command
        }
        for name, (program, *_) in commands.items():
            if found := shutil.which(os.path.expanduser(program)):
                yield Check(name, "ok", storable(found))
            else:
                message = f'"{program}" is not on PATH ({os.environ.get("PATH", "")}).'
                yield Check(name, "error", storable(message), _ADD_TO_PATH)
