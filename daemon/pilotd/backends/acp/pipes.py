"""An agent's standard streams."""

from typing import Protocol

import anyio
from anyio.abc import ByteReceiveStream

from pilotd.backends.acp.peer import Peer
from pilotd.errors import RunFailed, internal_failure
from pilotd.logs import log
from pilotd.masking import StreamMask
from pilotd.placement.interface import Process
from pilotd.processes.launch import describe_exit
from pilotd.text import plain
from pilotd_protocol import FailureKind

# Time to save its session and leave, once its stdin closes.
EXIT_GRACE = 2.0
_STDERR_BYTES = 2000


class StreamListener(Protocol):
    def log(self, data: bytes) -> None: ...

    def lost(self) -> None: ...

    async def wait_for_room(self) -> None: ...


class Pipes:
    """Whatever comes over the pipes can fail this session, and nothing else."""

    def __init__(self, name: str, process: Process, peer: Peer, listener: StreamListener) -> None:
        self._name = name
        self._process = process
        self._peer = peer
        self._listener = listener
        self._stderr = b""
        self._stderr_ended = anyio.Event()

    async def pump(self) -> None:
        process = self._process
        assert process.stdin and process.stderr
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._peer.write, process.stdin)
            tasks.start_soon(self._keep_stderr, process.stderr)
            try:
                with anyio.CancelScope() as reading:
                    tasks.start_soon(self._process.stop_after_exit, reading)
                    await self._peer.read(process.stdout)
                self._peer.fail(await self._exit_reason())
            except RunFailed as failure:
                self._peer.fail(failure)
            except Exception:
                log.exception("agent.reader_failed", backend=self._name)
                self._peer.fail(internal_failure())
            self._listener.lost()

    async def _keep_stderr(self, stream: ByteReceiveStream) -> None:
        mask = StreamMask()
        async for received in stream:
            data = mask(received.decode("latin-1")).encode("latin-1")
            self._listener.log(data)
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]
            await self._listener.wait_for_room()
        self._stderr_ended.set()

    async def _exit_reason(self) -> RunFailed:
        with anyio.move_on_after(1):
            await self._process.wait()
            await self._stderr_ended.wait()
        code = self._process.exit_code
        what = "closed its output" if code is None else describe_exit(code)
        last_words = plain(self._stderr.decode(errors="replace")).strip()
        hint = "Read the run's log, or run the backend's command by hand."
        if code == 127:
            hint = f"A program that it needs is not on PATH ({self._process.search_path})."
        if "Read-only file system" in last_words or "EROFS" in last_words:
            hint = f"It is in the sandbox. List its own folders in backends.{self._name}.state."
        return RunFailed(
            FailureKind.AGENT_EXITED,
            f'The agent "{self._name}" {what}' + (f": {last_words}" if last_words else "."),
            hint,
        )
