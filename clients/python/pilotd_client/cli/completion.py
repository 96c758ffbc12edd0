"""`pilotctl completion`, and the answers that a shell then asks for."""

import argparse
import os
from contextlib import suppress
from typing import Any

from pilotd_client import ConnectionFailed, RpcError, connect
from pilotd_client.cli.choosing import chosen_address
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command

_LISTS = ("plan.list", "run.list", "schedule.list", "grant.list")


def register(commands: Subparsers) -> None:
    add_command(commands, "completion", completion).add_argument(
        "shell", choices=("bash", "zsh", "fish")
    )


async def completion(cli: Invocation) -> Exit:
    """Print a script that makes a shell complete commands, options and ids."""
    import argcomplete

    script = argcomplete.shellcode(["pilotctl"], shell=cli.args.shell)
    cli.terminal.result({"script": script}, script)
    return Exit.OK


def answer_the_shell(parser: argparse.ArgumentParser) -> None:
    """Exits, if it is the shell that has started this process."""
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        values: Any = _values
        argcomplete.autocomplete(parser, always_complete_options=False, default_completer=values)


def _values(*, action: argparse.Action, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    """Where there are none, the shell offers files. It never starts a daemon."""
    lists = {"id": _LISTS, "profile": ("profile.list",)}.get(action.dest, ())
    with suppress(ConnectionFailed, RpcError):
        if lists:
            given = vars(parsed_args)
            address = chosen_address(given.get("url"), given.get("state_dir"))
            with connect(address.url, state_dir=address.folder, reconnect_timeout=0) as client:
                return [one["id"] for name in lists for one in client.call(name)["items"]]
    return []
