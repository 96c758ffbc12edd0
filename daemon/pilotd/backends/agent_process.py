"""An agent's process and its session, from start to end."""

import anyio
import anyio.abc

from pilotd.backends.entry import BackendEntry
from pilotd.backends.interface import Greeting, Session, SessionListener, SessionSpec, Settings
from pilotd.errors import RunFailed
from pilotd_protocol import BackendState, FailureKind
from pilotd_protocol.durations import duration_text


class AgentProcess:
    """A session, kept by a task of its own so that it can outlast a turn."""

    def __init__(self, backend: BackendEntry, tasks: anyio.abc.TaskGroup) -> None:
        self._backend = backend
        self._tasks = tasks
        self._scope = anyio.CancelScope()
        self._gone: anyio.Event | None = None

    async def open(
        self, spec: SessionSpec, listener: SessionListener, settings: Settings
    ) -> tuple[Session, Greeting]:
        """Start the agent, and note on the backend how that went."""
        try:
            with anyio.move_on_after(spec.limits.startup_timeout):
                session: Session = await self._tasks.start(self._keep, spec, listener)
                greeting, known = await session.begin(settings), self._backend.known
                known.state, known.error = BackendState.CONNECTED, None
                known.agent, known.version = greeting.name, greeting.version
                known.choices = greeting.choices
                return session, greeting
            raise RunFailed(
                FailureKind.STARTUP_TIMEOUT,
                f"The agent did not open a session within "
                f"{duration_text(spec.limits.startup_timeout)}.",
                "Check that the backend's command starts an ACP agent, or raise startup_timeout.",
            )
        except BaseException as error:
            if isinstance(error, RunFailed) and spec.session_id is None:
                self._backend.failed(error.failure)
            await self.close()
            raise

    async def close(self) -> None:
        self._scope.cancel()
        if self._gone is not None:
            with anyio.CancelScope(shield=True):
                await self._gone.wait()

    async def _keep(
        self,
        spec: SessionSpec,
        listener: SessionListener,
        *,
        task_status: anyio.abc.TaskStatus[Session],
    ) -> None:
        self._gone = anyio.Event()
        try:
            with self._scope:
                await self._backend.require_agent().serve(spec, listener, task_status=task_status)
        finally:
            self._gone.set()
