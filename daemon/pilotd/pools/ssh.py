"""Workers on hosts that the user's own `ssh` reaches."""

import math
import shlex
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from pilotd.config import SshPool
from pilotd.pools import bundle
from pilotd.pools.engine import Connection, Ended, Job, Unreachable, last_words
from pilotd.worker import descriptors
from pilotd.worker.main import CONNECTED, GONE, Action

# Any login shell passes this on unchanged. The bootstrap itself follows on standard input.
_FIRST = "import sys;exec(eval(sys.stdin.buffer.readline()))"
# The user's `ssh_options` come before these, and so go over them.
_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=10", "ForwardAgent=no", "ForwardX11=no"),
    *("ClearAllForwardings=yes", "RemoteCommand=none", "LogLevel=ERROR"),
)
_SSH_FAILED = 255
_GREETING_SECONDS, _GREETING_BYTES = 60, 1 << 20


class SshEngine:
    def __init__(self, job: Job, config: SshPool) -> None:
        self._job = job
        self._config = config
        self._next: Action = "start"
        self._may_be_there = True

    async def submit(self) -> None:
        """The first connection starts the worker, which saves a login."""

    @asynccontextmanager
    async def connection(self, tell: Callable[[str], None]) -> AsyncIterator[Connection]:
        tell(f'Its worker to start on "{self._job.node}".')
        action, self._next = self._next, "connect"
        async with self._session(action) as (descriptor, early):

            async def receive() -> bytes:
                nonlocal early
                data, early = early, b""
                return data or await descriptors.read(descriptor)

            yield receive, partial(descriptors.write, descriptor)

    async def cancel(self) -> bool:
        if not self._may_be_there:
            return True
        async with self._session("remove"):
            return True

    @asynccontextmanager
    async def _session(self, action: Action) -> AsyncIterator[tuple[int, bytes]]:
        """Gives the session's socket, and what has come of the link already."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with ours, theirs, tempfile.TemporaryFile() as errors:
            try:
                end = theirs.fileno()
                ssh = await anyio.open_process(
                    self._command(), stdin=end, stdout=end, stderr=errors, start_new_session=True
                )
            except OSError as error:
                if action != "start":
                    raise
                self._may_be_there = False
                raise Ended(f"ssh did not start: {error.strerror}") from None
            theirs.close()
            try:
                with anyio.move_on_after(_GREETING_SECONDS) as waiting:
                    if (early := await self._greet(ours.fileno(), action)) is None:
                        await ssh.wait()
                if waiting.cancelled_caught:
                    raise Unreachable("it did not answer in time")
                if early is None and (ssh.returncode or action != "remove"):
                    errors.seek(0)
                    said = last_words(errors.read().decode(errors="replace").splitlines())
                    if ssh.returncode == GONE or (
                        action == "start" and ssh.returncode != _SSH_FAILED
                    ):
                        # It has cleared up after itself, if it got as far as that.
                        self._may_be_there = False
                        raise Ended(said or "its worker is no longer there")
                    raise Unreachable(said or "ssh has ended")
                yield ours.fileno(), early or b""
            finally:
                with anyio.CancelScope(shield=True):
                    with suppress(ProcessLookupError):
                        ssh.terminate()
                    await ssh.aclose()

    async def _greet(self, descriptor: int, action: Action) -> bytes | None:
        """None if the session ends before there is a link."""
        said, source = b"", ascii(bundle.bootstrap()).encode()
        with suppress(OSError):
            await descriptors.write(
                descriptor, b"%s\n%s" % (source, bundle.line_for(action, self._job.order))
            )
            while len(said) < _GREETING_BYTES and (more := await descriptors.read(descriptor)):
                if CONNECTED in (said := said + more):
                    return said.partition(CONNECTED)[2]
        return None

    def _command(self) -> list[str]:
        config, alive = self._config, math.ceil(self._job.order.patience)
        options = (f"-o{option}" for option in (*_OPTIONS, f"ServerAliveInterval={alive}"))
        remote = f'exec {shlex.quote(config.python)} -I -S -B -c "{_FIRST}"'
        return ["ssh", *config.ssh_options, *options, "-T", "--", self._job.node, remote]
