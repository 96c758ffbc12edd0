"""Gives runs their workers. A worker belongs to one plan or chat, and serves its runs in turn."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import anyio
import anyio.abc
import msgspec

from pilotd.config import POD_FOLDER, Config, PoolConfig, SshPool
from pilotd.errors import RunFailed
from pilotd.placement.interface import Machine, Placement
from pilotd.pools.engine import Job
from pilotd.pools.jobs import Jobs
from pilotd.pools.pacing import Turns
from pilotd.pools.placement import WorkerPlacement
from pilotd.pools.promises import PoolPromises
from pilotd.pools.worker import Worker
from pilotd.pools.workspace import Workspace, store_name
from pilotd.state_folder import StateFolder
from pilotd.store.journal import Journal, new_id
from pilotd.worker.order import Order
from pilotd_protocol import ErrorKind, FailureKind, RpcError
from pilotd_protocol.decoding import suggestion

# How long a worker waits for its owner's next run, and a node that has failed is tried last.
IDLE_SECONDS = _AVOIDED_SECONDS = 600
# The keys that make no difference to a worker that has started.
_OF_THE_POOL = ("hosts", "max_runs", "start_timeout")


@dataclass(frozen=True, kw_only=True)
class Need:
    """What a run asks of a pool."""

    pool: str
    owner: str
    contained: bool
    workspace: Workspace
    # Where its conversation began, if it goes on with one.
    node: str | None = None


class Pools:
    def __init__(
        self,
        config: Callable[[], Config],
        local: Placement,
        journal: Journal,
        state: StateFolder,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.jobs = Jobs(state.workers, tasks)
        self._config = config
        self._local = local
        self._journal = journal
        self._caches = state.caches
        self._tasks = tasks
        # By owner. One stays until its job has been removed, since it has its slot until then.
        self._workers: dict[str, list[WorkerPlacement]] = {}
        # Those that can be given no more runs, and when each other one was last left.
        self._ending: set[WorkerPlacement] = set()
        self._left_at: dict[WorkerPlacement, float] = {}
        # The workers in use, and the last failure, by pool and node.
        self._load: Counter[tuple[str, str]] = Counter()
        self._failed_at: dict[tuple[str, str], float] = {}
        self._turns = Turns()
        self._changed = anyio.Event()

    def config_of(self, pool: str) -> PoolConfig:
        """Raises RpcError."""
        if pool not in (pools := self._config().pools):
            hint = suggestion(pool, pools) if pools else "The config has none."
            raise RpcError(ErrorKind.NOT_FOUND, f'No pool is named "{pool[:100]}". {hint}')
        return pools[pool]

    def machine(self, pool: str | None) -> Machine:
        """None is the daemon's own. Raises RpcError."""
        return self._local if pool is None else PoolPromises(self.config_of(pool))

    async def take(self, need: Need, tell: Callable[[str], None]) -> WorkerPlacement:
        """Wait for a worker, which the caller must `release`. Raises RunFailed."""
        while leftover := self.jobs.leftover_of(need.owner):
            tell("Its worker from before the restart to end.")
            await leftover.wait()
        failures: dict[str, RunFailed] = {}
        held: WorkerPlacement | None = None
        try:
            while not (held and held.worker.is_ready):
                try:
                    config = self.config_of(need.pool)
                except RpcError as error:
                    hint = "Mend the config."
                    raise RunFailed(FailureKind.START_FAILED, error.message, hint) from None
                if held and (failure := held.worker.failure):
                    failures[held.worker.job.node] = failure
                    self.release(held)
                    held = None
                    if failures.keys() >= {*nodes_of(config)}:
                        raise _all_of(failures.values())
                    continue
                # One that is ready and has come free goes before one that is still starting.
                if (better := self._choose(need, config, held, failures)) is not held:
                    if held:
                        self.release(held)
                    held = better
                    continue
                full = f'Room in the pool "{need.pool}", whose max_runs is {config.max_runs}.'
                tell(held.worker.waiting_for if held else full)
                await self._changed.wait()
        except BaseException:
            if held:
                self.release(held)
            raise
        return held

    def release(self, placement: WorkerPlacement) -> None:
        placement.users -= 1
        if placement.users:
            return
        self._load[_place(placement)] -= 1
        if placement.worker.is_ready:
            self._left_at[placement] = anyio.current_time()
        else:
            placement.worker.end()
        self.look_again()

    def end_workers_of(self, owner: str) -> None:
        for placement in self._workers.get(owner, ()):
            self._retire(placement)

    async def try_out(self, pool: str, node: str, seconds: float) -> WorkerPlacement:
        """Start a worker of its own, which the caller must `release` and end. Raises RunFailed."""
        config = msgspec.structs.replace(self.config_of(pool), start_timeout=seconds)
        placement = self._start(pool, config, node, new_id("doctor"), "doctor", contained=False)
        self._hold(placement, None)
        while not placement.worker.is_ready:
            if placement.worker.failure:
                self.release(placement)
                raise placement.worker.failure
            await self._changed.wait()
        return placement

    def _choose(
        self, need: Need, config: PoolConfig, held: WorkerPlacement | None, tried: Collection[str]
    ) -> WorkerPlacement | None:
        """One that is not `held` has been taken for the run."""
        tree = need.workspace.tree
        fitting = [
            one
            for one in self._workers.get(need.owner, ())
            if not (one.worker.failure or one in self._ending)
            and (one.worker.job.pool, one.worker.job.contained) == (need.pool, need.contained)
            and (one.users or _is_current(one.worker.job, config))
        ]
        # Runs that share a folder must share its one copy on a node.
        if held is None and (busy := [one for one in fitting if one.users and one.tree == tree]):
            return self._hold(busy[0], tree)
        idle = [one for one in fitting if not one.users and one.worker.is_ready]
        idle = [one for one in idle if self._load[_place(one)] < config.max_runs]
        if idle and (held is None or held.users == 1):
            best = max(idle, key=lambda one: (one.tree == tree, one.worker.node_name == need.node))
            return self._hold(best, tree)
        # A second worker for the same folder would have to be set up anew, so it waits for room.
        if held or any(one.tree == tree for one in fitting):
            return held
        if (node := self._node_with_room(need, config, tried)) is None:
            return None
        project = need.workspace.project
        started = self._start(
            need.pool, config, node, need.owner, project, contained=need.contained
        )
        self._tasks.start_soon(started.transfers.read_ahead, need.workspace)
        return self._hold(started, tree)

    def _node_with_room(self, need: Need, config: PoolConfig, tried: Collection[str]) -> str | None:
        avoided = self._avoided(need.pool)

        def rank(node: str) -> tuple[bool, bool, int]:
            return node in avoided, node != need.node, self._load[need.pool, node]

        nodes = (n for n in nodes_of(config) if self._load[need.pool, n] < config.max_runs)
        return min((node for node in nodes if node not in tried), key=rank, default=None)

    def _avoided(self, pool: str) -> list[str]:
        since = anyio.current_time() - _AVOIDED_SECONDS
        return [n for (p, n), at in self._failed_at.items() if p == pool and n and at > since]

    def _hold(self, placement: WorkerPlacement, tree: Path | None) -> WorkerPlacement:
        self._load[_place(placement)] += not placement.users
        self._left_at.pop(placement, None)
        placement.users, placement.tree = placement.users + 1, tree
        return placement

    def _start(
        self, pool: str, config: PoolConfig, node: str, owner: str, project: str, *, contained: bool
    ) -> WorkerPlacement:
        theirs = self._workers.setdefault(owner, [])
        slots = (f"{owner}-{number}" for number in count(1))
        order = Order(
            id=new_id("worker"),
            folder=config.folder if isinstance(config, SshPool) else POD_FOLDER,
            slot=next(s for s in slots if all(s != one.worker.job.order.slot for one in theirs)),
            lease=config.lease,
            env=config.env,
        )
        job = Job(
            order=order,
            owner=owner,
            pool=pool,
            config=config,
            node=node,
            contained=contained,
            avoided=self._avoided(pool),
        )
        worker = Worker(job, self.jobs, self._turns, self.look_again)
        theirs.append(
            placement := WorkerPlacement(worker, self._local, self._journal, self._caches)
        )
        self._tasks.start_soon(self._keep, placement, project, name=order.id)
        return placement

    async def _keep(self, placement: WorkerPlacement, project: str) -> None:
        worker, owner = placement.worker, placement.worker.job.owner

        def avoid_node(_: RunFailed) -> None:
            self._failed_at[worker.job.pool, worker.node_name] = anyio.current_time()

        worker.on_failure.append(avoid_node)
        name = os.path.basename(project) or "project"
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._retire_when_idle, placement)
                await worker.live(store_name(project), name, not placement.in_pods)
                tasks.cancel_scope.cancel()
        finally:
            self._workers[owner].remove(placement)
            if not self._workers[owner]:
                del self._workers[owner]
            self._ending.discard(placement)
            self._left_at.pop(placement, None)
        with suppress(RunFailed):
            await placement.transfers.tidy()

    async def _retire_when_idle(self, placement: WorkerPlacement) -> None:
        now = anyio.current_time
        while (left := self._left_at.get(placement, now()) + IDLE_SECONDS - now()) > 0:
            await anyio.sleep(left)
        self._retire(placement)

    def _retire(self, placement: WorkerPlacement) -> None:
        if placement not in self._ending:
            self._ending.add(placement)
            self._tasks.start_soon(placement.worker.tidy_and_end)

    def look_again(self) -> None:
        """Wake the runs that wait, since a worker or the config has changed."""
        self._changed.set()
        self._changed = anyio.Event()


def nodes_of(config: PoolConfig) -> list[str]:
    """Kubernetes chooses for itself, and so counts as one node with no name."""
    return config.hosts if isinstance(config, SshPool) else [""]


def _is_current(job: Job, config: PoolConfig) -> bool:
    """Whether a new worker would be like it, whatever has been reloaded since."""
    old, new = (
        {
            key: value
            for key, value in msgspec.structs.asdict(one).items()
            if key not in _OF_THE_POOL
        }
        for one in (job.config, config)
    )
    return old == new and job.node in nodes_of(config)


def _place(placement: WorkerPlacement) -> tuple[str, str]:
    return placement.worker.job.pool, placement.worker.job.node


def _all_of(failures: Collection[RunFailed]) -> RunFailed:
    last = [*failures][-1].failure
    return RunFailed(last.kind, "\n".join(map(str, failures))[:4000], last.hint)
