"""Runs a plan's commands and checks."""

import codecs
import shutil
from collections.abc import Callable

import anyio

from pilotd.backends.interface import SessionListener, SessionSpec
from pilotd.processes.launcher import Launch, Launcher


async def run_command(
    launcher: Launcher,
    job: SessionSpec,
    host: SessionListener,
    line: str,
    output: Callable[[str], None],
) -> int:
    """Return the exit status, once the command and all that it started have ended."""
    child = await launcher.start(
        Launch(
            run_id=job.run_id,
            role="command",
            label="The command",
            hint="Check the command and the workspace.",
            argv=[shutil.which("bash") or "/bin/sh", "-c", "--", line],
            folder=job.workspace,
            confinement=job.confinement,
            python=job.python,
            avoided=job.avoided,
        )
    )
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(child.end_after_exit, tasks.cancel_scope)
            assert child.process.stdout is not None
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            async for data in child.process.stdout:
                output(decoder.decode(data))
                await host.room()
            output(decoder.decode(b"", final=True))
        return await child.process.wait()
    finally:
        await child.close()
