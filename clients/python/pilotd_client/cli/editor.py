"""Editing a plan's steps in the user's editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import anyio.to_thread

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.plan_file import only_steps, parse_plan, steps_as_toml
from pilotd_client.cli.terminal import Terminal
from pilotd_protocol import ErrorKind, Plan
from pilotd_protocol.decoding import BadInput


async def edit_plan(client: AsyncClient, terminal: Terminal, plan: Plan) -> Plan | None:
    """Returns the new revision, if there is one. Edits that were not accepted stay on disk."""
    original = steps_as_toml(plan).encode()
    descriptor, name = tempfile.mkstemp(prefix=f"{plan.id}-", suffix=".toml")
    with open(descriptor, "wb") as output:
        output.write(original)
    path = Path(name)
    try:
        while True:
            try:
                await anyio.to_thread.run_sync(_open_editor, path)
                content = path.read_bytes()
                file = parse_plan(b"" if content == original else content)
                steps = only_steps(file, plan)
                revised = None
                if steps is not None:
                    revised = await client.plan.edit(
                        plan.id, revision=plan.revision, steps=steps, setup=file.setup or ""
                    )
                path.unlink()
                return revised
            except (BadInput, RpcError, OSError) as error:
                terminal.say(f"The edit was not accepted: {error}", "red")
                moved_on = (ErrorKind.STALE_REVISION, ErrorKind.INVALID_STATE)
                if not terminal.interactive or getattr(error, "kind", None) in moved_on:
                    raise BadInput("The plan is unchanged.") from None
            if await terminal.choose("Now:", {"e": "edit again", "k": "keep the old plan"}) == "k":
                return None
    finally:
        if path.exists() and path.read_bytes() == original:
            path.unlink()
        elif path.exists():
            terminal.note(f"Your edits are in {path}. Use: pilotctl plan edit {plan.id} {path}")


def _open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Through the shell, as git does: the variable may hold options.
    if status := subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True):
        raise BadInput(f'the editor "{editor}" exited with status {status}. Check $EDITOR.')
