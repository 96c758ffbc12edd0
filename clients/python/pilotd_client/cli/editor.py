"""Editing in the user's editor."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import anyio.to_thread

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.plan_file import only_steps, parse_plan, steps_as_toml
from pilotd_client.cli.terminal import Terminal
from pilotd_protocol import ErrorKind, Plan
from pilotd_protocol.decoding import BadInput

T = TypeVar("T")

_MOVED_ON = (ErrorKind.STALE_REVISION, ErrorKind.INVALID_STATE, ErrorKind.CONFLICT)


async def edit_plan(client: AsyncClient, terminal: Terminal, plan: Plan) -> Plan | None:
    """Returns the new revision, if there is one."""

    async def submit(content: bytes) -> Plan | None:
        file = parse_plan(content)
        if (steps := only_steps(file, plan)) is None:
            return None
        return await client.plan.edit(
            plan.id,
            revision=plan.revision,
            steps=steps,
            setup=file.setup or "",
            notes=file.notes or "",
            verify=file.verify or "",
        )

    return await edit_text(terminal, f"{plan.id}.toml", steps_as_toml(plan), submit)


async def edit_text(
    terminal: Terminal, name: str, text: str, submit: Callable[[bytes], Awaitable[T]]
) -> T | None:
    """None if nothing was changed. Edits that were not accepted stay on disk."""
    original = text.encode()
    descriptor, temporary = tempfile.mkstemp(suffix=f"-{name}")
    with open(descriptor, "wb") as output:
        output.write(original)
    path = Path(temporary)
    try:
        while True:
            try:
                await anyio.to_thread.run_sync(_open_editor, path)
                content = path.read_bytes()
                outcome = None if content == original else await submit(content)
                path.unlink()
                return outcome
            except (BadInput, RpcError, OSError) as error:
                terminal.say(f"The edit was not accepted: {error}", "red")
                if getattr(error, "kind", None) in _MOVED_ON:
                    raise BadInput("Nothing was changed.") from None
            if await terminal.choose("Now:", {"e": "edit again", "k": "keep it as it was"}) == "k":
                return None
    finally:
        if path.exists() and path.read_bytes() == original:
            path.unlink()
        elif path.exists():
            terminal.note(f"Your edits are in {path}.")


def _open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Through the shell, as git does: the variable may hold options.
    if status := subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True):
        raise BadInput(f'the editor "{editor}" exited with status {status}. Check $EDITOR.')
