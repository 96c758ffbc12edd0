"""The jobs that engines hold for this daemon. Each has a file until it has been removed."""

from contextlib import suppress
from pathlib import Path

import anyio
import anyio.abc
import anyio.to_thread
import msgspec

from pilotd.config import SshPool
from pilotd.logs import log
from pilotd.pools.callback import Callback
from pilotd.pools.engine import Ended, Engine, Job, Unreachable
from pilotd.pools.kubernetes import KubernetesEngine
from pilotd.pools.ssh import SshEngine
from pilotd.state_folder import write_private

# After its lease, a worker needs a moment to notice that and to end its processes.
LEASE_MARGIN = 3
# The waits between them double, and come to about a day.
_REMOVALS, _FIRST_WAIT = 15, 5
_SECONDS_AT_SHUTDOWN = 5


class Jobs:
    def __init__(self, folder: Path, tasks: anyio.abc.TaskGroup) -> None:
        self._folder = folder
        self._tasks = tasks
        self._callback = Callback(tasks)
        # The workers of the last daemon that may still be at work, each with its owner.
        self._leftovers: dict[anyio.Event, str] = {}

    def engine_for(self, job: Job) -> Engine:
        if isinstance(job.config, SshPool):
            return SshEngine(job, job.config)
        return KubernetesEngine(job, job.config, self._callback)

    async def note(self, job: Job) -> None:
        """Call it before the job is submitted."""
        await anyio.Path(self._folder).mkdir(mode=0o700, exist_ok=True)
        await anyio.to_thread.run_sync(write_private, self._file(job), msgspec.json.encode(job))

    async def remove(self, job: Job, engine: Engine, ended: anyio.Event) -> None:
        """Sets `ended` if the engine knows that its processes have. It goes on until that works."""
        try:
            for attempt in range(_REMOVALS):
                if await self._try_removing(job, engine, ended):
                    return
                await anyio.sleep(_FIRST_WAIT * 2**attempt)
            with suppress(OSError):
                self._file(job).unlink()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_SECONDS_AT_SHUTDOWN, shield=True):
                await self._try_removing(job, engine, ended)
            raise

    def remove_leftovers(self) -> None:
        """Of a daemon that was killed."""
        for file in self._folder.glob("*.json"):
            try:
                job = msgspec.json.decode(file.read_bytes(), type=Job)
            except (OSError, msgspec.DecodeError):
                log.warning("worker.record_unreadable", path=file)
                continue
            self._leftovers[ended := anyio.Event()] = job.owner
            self._tasks.start_soon(self.remove, job, self.engine_for(job), ended)
            self._tasks.start_soon(self._outwait, job, ended)

    def leftover_of(self, owner: str) -> anyio.Event | None:
        """Its work must not begin again before this is set."""
        theirs = (ended for ended, its in self._leftovers.items() if its == owner)
        return next((ended for ended in theirs if not ended.is_set()), None)

    async def _outwait(self, job: Job, ended: anyio.Event) -> None:
        with anyio.move_on_after(job.order.lease + LEASE_MARGIN):
            await ended.wait()
        ended.set()
        del self._leftovers[ended]

    async def _try_removing(self, job: Job, engine: Engine, ended: anyio.Event) -> bool:
        try:
            # The worker is gone, or was never submitted.
            with suppress(Ended):
                if await engine.cancel():
                    ended.set()
            self._file(job).unlink(missing_ok=True)
        except (Unreachable, OSError) as error:
            log.warning("worker.not_removed", worker=job.order.id, pool=job.pool, error=str(error))
            return False
        log.info("worker.removed", worker=job.order.id, pool=job.pool)
        return True

    def _file(self, job: Job) -> Path:
        return self._folder / f"{job.order.id}.json"
