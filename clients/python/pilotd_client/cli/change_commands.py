"""What a plan or a chat changed in its copy: `pilotctl diff`, `apply` and `discard`."""

import sys
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, TypeVar

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli import seen_diffs
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_client.cli.views import warnings_text
from pilotd_protocol import Changes, CopyDiff, ErrorKind, Plan, Run

W = TypeVar("W", Plan, Run)
_DiffReader = Callable[..., Awaitable[CopyDiff]]

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_FILES_SHOWN = 30
_OTHER_BRANCH = "You have changed branch"


def register(commands: Subparsers) -> None:
    parsers = [
        add_command(commands, command.__name__, command) for command in (diff, apply, discard)
    ]
    for parser in parsers:
        parser.add_argument("id", metavar="ID")
    parsers[0].add_argument("--step", help="only what this step changed")
    parsers[0].add_argument("--stat", action="store_true", help="only list the files")
    parsers[1].add_argument(
        "--branch", metavar="NAME", help="make a branch; leave the folder alone"
    )
    parsers[1].add_argument(
        "--snapshot", metavar="ID", help="refuse any other; default: that of the diff last shown"
    )


async def diff(cli: Invocation) -> Exit:
    """Print what a plan or a chat has changed in its copy."""
    async with cli.client() as client:
        work = await _api(client, cli.args.id).get(cli.args.id)
        read = _diff_reader(client, work.id, cli.args.step)
        whole = await read()
        if cli.terminal.as_json or not cli.args.stat:
            await _read_the_rest(read, whole)
    if whole.snapshot and cli.args.step is None and "apply" in work.actions:
        seen_diffs.remember(work.id, whole.snapshot)
    if cli.terminal.as_json:
        cli.terminal.data(whole)
    elif cli.args.stat:
        cli.terminal.say(_files_text(whole, len(whole.files)))
    elif sys.stdout.isatty():
        _print_patch(cli.terminal, whole)
    else:
        # A pipe gets the patch as it is, so that it can be applied.
        sys.stdout.buffer.write(whole.patch.encode())
    if whole.warnings:
        cli.terminal.note(warnings_text(whole.warnings))
    return Exit.OK


async def apply(cli: Invocation) -> Exit:
    """Bring an ended plan's or chat's changes into its folder, or onto a new branch."""
    args, terminal = cli.args, cli.terminal
    async with cli.client() as client:
        snapshot = args.snapshot or seen_diffs.recall(args.id)
        work = await _apply(client, terminal, args.id, args.branch, snapshot, ())
        work = work or await _api(client, args.id).get(args.id)
    terminal.result(work, outcome_text(work))
    return Exit.OK


async def discard(cli: Invocation) -> Exit:
    """Delete an ended plan's or chat's changes, or the copy that was kept of it."""
    async with cli.client() as client:
        work = await _api(client, cli.args.id).discard(cli.args.id)
    seen_diffs.forget(work.id)
    discarded = work.changes is Changes.DISCARDED
    cli.terminal.result(work, outcome_text(work) if discarded else "The copy is deleted.")
    return Exit.OK


async def offer(client: AsyncClient, terminal: Terminal, work: W, *, applying: bool) -> W:
    """At its end, if it has changes. Its warnings have been shown."""
    read = _diff_reader(client, work.id)
    changed = await read()
    terminal.say(f"It changed, in its copy:\n{_files_text(changed, _FILES_SHOWN)}")
    if applying and not terminal.interactive:
        _refuse_another_branch(work.id, changed)
    if applying:
        work = (
            await _apply(client, terminal, work.id, None, changed.snapshot, work.warnings) or work
        )
    choices = {"d": "diff", "a": "apply", "b": "branch", "x": "discard", "l": "later"}
    if not (work.copy and work.copy.repository):
        del choices["b"]
    while terminal.interactive and work.changes is Changes.PENDING:
        answer = await terminal.choose("Now:", choices)
        try:
            if answer == "l":
                break
            if answer == "d":
                changed = await read()
                await _read_the_rest(read, changed)
                _print_patch(terminal, changed)
            elif answer == "x":
                sure = await terminal.choose("Delete them for good?", {"y": "yes", "n": "no"})
                work = await _api(client, work.id).discard(work.id) if sure == "y" else work
            else:
                default = f"pilotd/{work.id}"
                name = (
                    (await terminal.ask(f"Name ({default}):") or default) if answer == "b" else None
                )
                seen = changed.snapshot
                work = await _apply(client, terminal, work.id, name, seen, work.warnings) or work
        except RpcError as error:
            terminal.say(str(error), "red")
    if work.changes is Changes.PENDING and changed.snapshot:
        seen_diffs.remember(work.id, changed.snapshot)
    terminal.say(outcome_text(work))
    return work


def _refuse_another_branch(work_id: str, changed: CopyDiff) -> None:
    """`--apply` was given before the change of branch, and there is nobody to ask."""
    for text in changed.warnings:
        if text.startswith(_OTHER_BRANCH):
            way_out = f"Nothing was applied. To go on: {_command(work_id)} apply {work_id}"
            raise RpcError(ErrorKind.CONFLICT, f"{text} {way_out}")


async def _apply(
    client: AsyncClient,
    terminal: Terminal,
    work_id: str,
    branch: str | None,
    snapshot: str | None,
    shown: Collection[str],
) -> Any:
    """None if the person thinks again, after a warning that is not among those `shown`."""
    try:
        now = await _diff_reader(client, work_id)()
    except RpcError:
        # A token may be allowed to apply and not to read. Any other cause stops the apply too.
        now = CopyDiff()
    told = [text for text in now.warnings if text not in shown]
    if told and branch is None:
        terminal.note(warnings_text(told))
        choices = {"y": "yes", "n": "no"}
        if terminal.interactive and await terminal.choose("Apply?", choices) == "n":
            return None
    work = await _api(client, work_id).apply(
        work_id, branch=branch, snapshot=snapshot or now.snapshot
    )
    seen_diffs.forget(work_id)
    if branch is not None and (told := [text for text in told if text in work.warnings]):
        terminal.note(warnings_text(told))
    return work


def outcome_text(work: Plan | Run) -> str:
    if work.changes is Changes.PENDING:
        commands = f"{_command(work.id)} diff|apply|discard {work.id}"
        return f"Your folder is unchanged. Go on with: {commands}"
    if work.changes is Changes.APPLIED and work.copy and work.copy.branch:
        return f"The changes are on the branch {work.copy.branch}."
    return f"The changes are {work.changes}."


def _api(client: AsyncClient, work_id: str) -> Any:
    """The two namespaces have the same methods for changes."""
    return client.run if work_id.startswith("run_") else client.plan


def _command(work_id: str) -> str:
    return "pilotctl" if work_id.startswith("run_") else "pilotctl plan"


def _diff_reader(client: AsyncClient, work_id: str, step_id: str | None = None) -> _DiffReader:
    if step_id is None:
        return partial(_api(client, work_id).diff, work_id)
    return partial(client.plan.diff, work_id, step_id=step_id)


async def _read_the_rest(read: _DiffReader, whole: CopyDiff) -> None:
    pieces = [whole.patch]
    while whole.next_offset is not None:
        piece = await read(offset=whole.next_offset, snapshot=whole.snapshot)
        pieces.append(piece.patch)
        whole.next_offset = piece.next_offset
    whole.patch = "".join(pieces)


def _files_text(changed: CopyDiff, most: int) -> str:
    lines = [
        f"  {file.status:<8} {one_line(file.path)} "
        + ("(binary)" if file.additions is None else f"(+{file.additions} -{file.deletions})")
        for file in changed.files[:most]
    ]
    more = changed.total_files - len(lines)
    return "\n".join([*lines, *([f"  and {more} more"] if more else [])]) or "  nothing"


def _print_patch(terminal: Terminal, changed: CopyDiff) -> None:
    for line in changed.patch.removesuffix("\n").split("\n"):
        terminal.say(line, _LINE_STYLES.get(line[:1]))
