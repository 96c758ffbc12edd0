"""Where a run works, and what its processes may do there."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio.abc

from pilotd.config import Autonomy
from pilotd.errors import RunFailed
from pilotd.hosts import parse_entry
from pilotd.permissions.broker import Asker
from pilotd.placement.interface import Placement
from pilotd.placement.sandbox_policy import SandboxPolicy, cannot_contain
from pilotd.processes.launch import Confinement, Containment
from pilotd.processes.view import View
from pilotd.runs.attachments import attachments_of
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.network import ProcessGate, RunNetwork
from pilotd.runs.on_pool import OnPool
from pilotd.runs.record import RunRecord
from pilotd.runs.spec import RunSpec
from pilotd_protocol import FailureKind, RunKind

# These give up on a connection sooner than a person may take to allow it.
_TIMEOUT_VARIABLES = ("PIP_TIMEOUT", "UV_HTTP_TIMEOUT", "UV_HTTP_CONNECT_TIMEOUT")


class Workplace:
    """`run.workspace` is the place on disk, and `folder` is its path as the run sees it.

    On a pool, `placement`, `paths`, `folder` and `rules` are the node's only after `enter`.
    """

    def __init__(
        self, uses: RunDependencies, spec: RunSpec, record: RunRecord, tasks: anyio.abc.TaskGroup
    ) -> None:
        copy, run = spec.copy, record.run
        self.placement: Placement = uses.placement
        self.rules = rules = spec.profile.rules if spec.profile else uses.catalog.rules(None)
        self.autonomy: Autonomy = "contained" if spec.works_unasked else rules.autonomy
        if run.kind in (RunKind.PLANNER, RunKind.REVIEW) or rules.autonomy == "read_only":
            self.autonomy = "read_only"
        self._sandbox = SandboxPolicy.of(rules, uses.pools.machine(spec.pool))
        self.on_pool = OnPool(uses, spec, record, rules) if spec.pool else None
        # Runs the plan's setup on a new worker.
        self.run_setup: Callable[[str], Awaitable[None]] | None = None
        # Files that are newer than this, by the placement's clock, are the run's own work.
        # File times are coarser than the clock.
        self.since = run.created_at.timestamp() - 0.05
        covers_project = self._sandbox.reason is None and not spec.pool
        view = copy.view(sandboxed=covers_project) if copy else View()
        self.paths = self.placement.paths(view)
        self.folder = view.as_seen(run.workspace)
        # The run's own folder in the state folder, which only a skill uses.
        self.own_folder = uses.state.work / run.id
        # The folder whose learned skills the run uses.
        self.project = None if Path(run.workspace).is_relative_to(self.own_folder) else run.origin
        # The user's folder, if the copy does not cover it.
        self.avoided = copy.avoided if copy and not (view.seen or spec.pool) else None
        # A skill's virtual environment, once it has one.
        self.python: str | None = None
        # The lent tools that the run was offered. The broker judges those when they are called.
        self.lent_tools: set[str] = set()
        skills = uses.skills.on_offer(rules, self.project)
        self.attachments = attachments_of(uses.state, run.plan_id or run.id)
        # A skill's input files in the copy, which a node needs even if they are ignored.
        self.inputs: list[str] = []
        self.variables = spec.variables
        self._skills = [*skills, self.own_folder] if run.skill else list(skills)
        self._skills += [self.attachments] if spec.files or spec.contained else []
        timeout, servers = (
            record.limits.permission_timeout,
            spec.profile and spec.profile.mcp_servers,
        )
        outside = [name for name, server in (servers or {}).items() if server.url]
        self.asker = Asker(
            run, self.paths, rules, self.autonomy, timeout, self._skills, self.lent_tools, outside
        )
        run.contained = spec.contained
        self.network = RunNetwork(record, self.asker, uses.broker, tasks) if run.contained else None
        self._record = record
        self._on_disk = uses.placement.paths(View())
        self._run = run
        self._copy = copy
        run.sandboxed, run.sandbox_reason = self._sandbox.reason is None, self._sandbox.reason
        run.seen_at = self.folder if view.seen else None

    async def enter(self) -> None:
        """On a pool, get a worker unless the run has one. Raises RunFailed."""
        if self.on_pool is None or self.on_pool.placement is not None:
            return
        self.placement = node = await self.on_pool.take_worker()
        try:
            asker, self.folder = self.asker, node.view.as_seen(self._run.workspace)
            self.paths = asker.paths = node.paths(node.view)
            self.rules = asker.rules = self.on_pool.rules_on(node)
            asker.skills = [Path(node.path_of(str(folder))) for folder in self._skills]
            self._sandbox = replace(self._sandbox, rules=self.rules)
            self._record.update(seen_at=self.folder)
            if self.run_setup and self.autonomy != "read_only":
                await self.on_pool.set_up(self.run_setup)
            if self._run.skill:
                self.since = await node.worker.call("now")
        except BaseException:
            self.on_pool.pause()
            raise

    async def send(self) -> None:
        """On a pool, pass on what the daemon has changed in the workspace."""
        if self.on_pool:
            await self.on_pool.send()

    async def bring_home(self) -> None:
        """On a pool, fetch what the run has changed in the workspace."""
        if self.on_pool:
            await self.on_pool.bring_home()

    async def for_agent(self) -> Confinement | None:
        """The agent's sandbox. Under `read_only`, no folder of the project is writable."""
        if self.autonomy != "read_only":
            return await self._confinement((self._top,), False)
        confinement = await self._confinement((), False)
        # It may run any command if it is contained, so then it can write nowhere.
        return replace(confinement, writable=()) if confinement and self.network else confinement

    async def for_command(self, *, installing: bool, fetches: bool) -> Confinement | None:
        """A command's sandbox. It is writable under any autonomy, as a person approved it."""
        fetches = fetches or installing or self._run.kind is RunKind.SETUP
        offline = self.rules.network is False and not fetches
        return await self._confinement(
            (self.placement.path_of(str(self.own_folder)) if installing else self._top,), offline
        )

    @property
    def _top(self) -> str:
        """All of a copy is writable, so that a package of a monorepo can install at the top."""
        return self.placement.path_of(self._copy.tree if self._copy else self._run.workspace)

    async def _containment(self, network: RunNetwork) -> Containment:
        """Raises RunFailed if the config or the machine has changed, and it is not possible."""
        run, rules = self._run, self.rules
        obstacle = self._sandbox.obstacle_to_containment(run.origin, self.placement)
        if self._copy is None and run.kind is not RunKind.PLANNER:
            obstacle = "it needs a copy"
        if obstacle:
            message = cannot_contain(obstacle).message
            raise RunFailed(FailureKind.SANDBOX_UNAVAILABLE, message, "Mend that, and retry.")
        tools = await self.placement.user_tools(run.plan_id or run.id, run.origin)
        allowed = filter(None, map(parse_entry, rules.allow_hosts))
        return Containment(
            readable=tuple(rules.readable),
            passed=tuple(rules.pass_env),
            env=dict.fromkeys(_TIMEOUT_VARIABLES, f"{self.asker.timeout + 60:.0f}") | {**tools.env},
            gate_for=partial(ProcessGate, network, tools),
            forwarded=(*allowed, *tools.indexes),
        )

    async def _confinement(self, writable: tuple[str, ...], offline: bool) -> Confinement | None:
        """Raises RunFailed if a sandbox is needed and there is none."""
        copy, folders = self._copy, list(map(str, self._skills))
        # Links are left out, since a mount would expose the folder that they point to.
        on_disk = self._on_disk
        readable = await on_disk.ask(lambda: tuple(f for f in folders if on_disk.resolve(f) == f))
        await self.placement.provide([*readable, *self.inputs])
        containment = await self._containment(self.network) if self.network else None
        confinement = self._sandbox.confinement(
            self._run.origin, writable, readable, offline=offline
        )
        confinement = confinement and replace(confinement, containment=containment)
        if confinement and self.on_pool:
            return replace(confinement, readable=(self.paths.view.seen or self.folder,))
        if copy is None or self.on_pool:
            return confinement
        if confinement is not None:
            return replace(
                confinement,
                readable=(*readable, copy.tree, *copy.alternates),
                view=self.paths.view,
                masked=copy.in_project(copy.masked),
                followed=copy.borrowed,
            )
        if copy.environments:
            raise RunFailed(
                FailureKind.SANDBOX_UNAVAILABLE,
                f"There is no sandbox now ({self._sandbox.reason}), and without it the copy's "
                f"{copy.environments[0]} would run the files in your own folder.",
                "Bring the sandbox back and retry, or start a new plan.",
            )
        return None
