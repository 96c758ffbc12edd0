"""What a command is given."""

import argparse
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Protocol

from pilotd_client import AsyncClient, connect_async
from pilotd_client.address import Address
from pilotd_client.cli.choosing import chosen_address
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.local_daemon import ensure_running
from pilotd_client.cli.terminal import Terminal
from pilotd_protocol.decoding import BadInput
from pilotd_protocol.durations import parse_duration


class Subparsers(Protocol):
    """What `add_subparsers` returns. argparse has no public name for its type."""

    @property
    def choices(self) -> Mapping[str, argparse.ArgumentParser]: ...

    def add_parser(
        self, name: str, *, help: str | None, description: str | None, allow_abbrev: bool
    ) -> argparse.ArgumentParser: ...


@dataclass
class Invocation:
    args: argparse.Namespace
    terminal: Terminal
    # Said at Ctrl-C, once there is something to come back to.
    farewell: str | None = None

    @cached_property
    def address(self) -> Address:
        return chosen_address(self.args.url, self.args.state_dir)

    @asynccontextmanager
    async def client(self, *, start: bool = True) -> AsyncIterator[AsyncClient]:
        if start and self.address.url is None:
            await ensure_running(self.address, self.terminal)
        url, folder = self.address.url, self.address.folder
        async with connect_async(url, state_dir=folder, viewer="pilotctl") as client:
            yield client


Command = Callable[[Invocation], Awaitable[Exit]]

GLOBAL_DEFAULTS = {"json": False, "yes": False, "state_dir": None, "url": None}


def add_global_options(parser: argparse.ArgumentParser) -> None:
    """They go on every level, so they may stand anywhere on the line."""
    group = parser.add_argument_group("common options", argument_default=argparse.SUPPRESS)
    group.add_argument("--json", action="store_true", help="print the result as JSON; ask nothing")
    group.add_argument("-y", "--yes", action="store_true", help="approve the proposed plan")
    group.add_argument("--state-dir", metavar="DIR", help="the local daemon's state folder")
    group.add_argument("--url", help="a remote daemon; its token comes from PILOTD_TOKEN")


def add_command(commands: Subparsers, name: str, command: Command) -> argparse.ArgumentParser:
    """The command's docstring is its help."""
    parser = commands.add_parser(
        name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
    )
    parser.set_defaults(command=command)
    add_global_options(parser)
    return parser


def add_group(
    commands: Subparsers, name: str, summary: str, default: Command | None = None
) -> Subparsers:
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    add_global_options(parser)
    if default is not None:
        parser.set_defaults(command=default)
    return parser.add_subparsers(metavar="COMMAND", required=default is None)


def add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", help="default: the daemon's default profile")


def add_autonomy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--autonomy", choices=("contained",), help="let its agents work unasked, in their sandbox"
    )


def add_wait(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="without a terminal, wait for others to answer"
    )


def pairs(given: list[str] | None, complaint: str) -> list[tuple[str, str]]:
    if not all("=" in pair for pair in given or ()):
        raise BadInput(complaint)
    return [pair.partition("=")[::2] for pair in given or ()]


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-s", "--search", metavar="WORDS", help="in titles, prompts and answers")
    parser.add_argument("-C", "--workspace", metavar="DIR", help="only the work for this folder")
    add_since(parser)


def add_since(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="TIME", help="such as 12h, 7d or 2030-01-31")


def search_filters(args: argparse.Namespace) -> dict[str, Any]:
    return {"query": args.search, "workspace": args.workspace, "since": since(args.since)}


def since(text: str | None) -> datetime | None:
    """A time without a zone is local."""
    if text is None:
        return None
    try:
        if (seconds := parse_duration(text)) is not None:
            return datetime.now(UTC) - timedelta(seconds=seconds)
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise BadInput(f'--since: write "{text}" like 12h, 7d or 2030-01-31.') from None


def duration(text: str) -> float:
    """For argparse. A bare number counts as seconds."""
    seconds = parse_duration(text)
    return float(text) if seconds is None else seconds
