"""Tells that a turn has failed when the agent does not: it keeps retrying, or reports success."""

import math
import re
from collections.abc import Callable
from typing import Any

import anyio
import anyio.abc

from pilotd.backends.acp.failures import AgentError, agent_failure
from pilotd.backends.interface import SessionListener
from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Dialect
from pilotd.config import Limits
from pilotd.errors import PROVIDER_OUT, RunFailed
from pilotd_protocol import FailureKind
from pilotd_protocol.base import now

_LAST_WORDS_CHARS = 2000
# How Gemini CLI reports a retry, in a thought.
_RETRY_THOUGHT = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in", re.DOTALL)
_HOPELESS = (FailureKind.NO_CREDIT, FailureKind.USAGE_LIMIT)


class TurnFailures:
    """Watches one session. `cancel` asks the agent to end its turn, and `fail` ends the session."""

    def __init__(
        self,
        dialect: Dialect,
        limits: Limits,
        listener: SessionListener,
        tasks: anyio.abc.TaskGroup,
        cancel: Callable[[], None],
        fail: Callable[[RunFailed], None],
    ) -> None:
        self._dialect = dialect
        self._limits = limits
        self._listener = listener
        self._tasks = tasks
        self._cancel = cancel
        self._fail = fail
        self._in_turn = self._marked = False
        self._last_words = ""
        # The provider's latest error since the model last responded, and the time of the first.
        self._retried: RunFailed | None = None
        self._retrying_since = math.inf
        self._given_up: RunFailed | None = None
        self._timer = anyio.CancelScope()

    def begin_turn(self) -> None:
        self._in_turn, self._marked, self._given_up, self._last_words = True, False, None, ""
        self._retried, self._retrying_since = None, math.inf

    def end_turn(self, error: RunFailed | None) -> RunFailed | None:
        """How the turn failed, if it did. `error` is what the agent itself answered."""
        self._in_turn = False
        self._timer.cancel()
        if self._given_up or not (error or self._marked):
            return self._given_up
        last_words = agent_failure("its turn", AgentError(self._last_words))
        error = error or last_words
        # The error itself may say less than what came before it.
        kind = error.failure.kind
        for other in filter(None, (self._retried, last_words)):
            if kind is FailureKind.AUTH_REQUIRED is other.failure.kind:
                return other
        if kind is FailureKind.AUTH_REQUIRED and self._marked:
            # It marks only a turn in which it asked its provider.
            return agent_failure("its turn", AgentError(code=401))
        return (self._retried if kind is FailureKind.AGENT_ERROR else None) or error

    def responded(self) -> None:
        """The model got through, so earlier errors are over."""
        if self._retried and not self._given_up:
            self._timer.cancel()
            self._retried, self._retrying_since = None, math.inf

    def message(self, text: str) -> None:
        self._last_words = (self._last_words + text[-_LAST_WORDS_CHARS:])[-_LAST_WORDS_CHARS:]
        if not self._marked:
            self.responded()

    def thought(self, text: str) -> None:
        if retry := _RETRY_THOUGHT.match(text):
            self.retrying(AgentError(retry[1]))
        else:
            self.responded()

    def session_info(self, meta: Any) -> None:
        if error := dig(meta, "codex", "error"):
            self.retrying(AgentError(data=error))
        if self._dialect.failed_turn:
            path, failed = self._dialect.failed_turn
            if dig(meta, *path) == failed:
                self._marked, self._last_words = True, ""

    def retrying(self, error: AgentError) -> None:
        """The provider has refused a request, and the agent may try again."""
        if not self._in_turn or self._given_up:
            return
        failed = self._retried = agent_failure("a request to its model", error)
        kind, retry_at = failed.failure.kind, failed.failure.retry_at
        self._listener.notice(str(failed))
        self._listener.alive()
        if kind not in PROVIDER_OUT and kind is not FailureKind.AUTH_REQUIRED:
            return
        self._retrying_since = min(self._retrying_since, anyio.current_time())
        waited = anyio.current_time() - self._retrying_since
        waited += (retry_at - now()).total_seconds() if retry_at else 0
        at_once = kind in _HOPELESS or waited >= self._limits.provider_patience
        # An agent may sleep through a limit in silence. The run would then end as stalled.
        delay = 0 if at_once else 0.9 * self._limits.idle_timeout
        self._timer.cancel()
        self._timer = anyio.CancelScope()
        self._tasks.start_soon(self._give_up, failed, delay, self._timer)

    async def _give_up(self, failed: RunFailed, delay: float, timer: anyio.CancelScope) -> None:
        with timer:
            await anyio.sleep(delay)
            self._given_up = failed
            self._listener.alive()
            self._cancel()
            await anyio.sleep(self._limits.cancel_grace)
            self._fail(failed)
