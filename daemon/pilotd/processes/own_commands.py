"""Running a command that the config names, outside the sandbox."""

from contextlib import suppress
from dataclasses import dataclass, replace

import anyio
import anyio.abc

from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd_protocol import FailureKind
from pilotd_protocol.durations import duration_text

_KEPT_BYTES = 64 * 1024


@dataclass(frozen=True)
class Finished:
    code: int
    # The end of each.
    output: str
    errors: str


async def run_own_command(
    launcher: Launcher, launch: Launch, stdin: bytes, timeout: float
) -> Finished:
    """Return once it and all that it started have ended. Raises RunFailed."""
    process = await launcher.start(replace(launch, conversational=True))
    kept = [bytearray(), bytearray()]

    async def drain(stream: anyio.abc.ByteReceiveStream | None, end: bytearray) -> None:
        assert stream is not None
        async for data in stream:
            end[:] = (end + data)[-_KEPT_BYTES:]

    try:
        with anyio.move_on_after(timeout):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(process.stop_after_exit, tasks.cancel_scope)
                tasks.start_soon(drain, process.stdout, kept[0])
                tasks.start_soon(drain, process.stderr, kept[1])
                assert process.stdin is not None
                with suppress(anyio.BrokenResourceError, OSError):
                    await process.stdin.send(stdin)
                    await process.stdin.aclose()
            return Finished(await process.wait(), *(end.decode(errors="replace") for end in kept))
    finally:
        await process.stop()
    raise RunFailed(
        FailureKind.TIME_LIMIT, f"{launch.label} took over {duration_text(timeout)}.", launch.hint
    )
