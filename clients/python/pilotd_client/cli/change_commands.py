"""What a plan changed in its copy: `pilotctl plan diff`, `apply` and `discard`."""

import sys

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_protocol import Changes, Plan, PlanDiff

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_FILES_SHOWN = 30


def register(plan: Subparsers) -> None:
    parsers = [add_command(plan, command.__name__, command) for command in (diff, apply, discard)]
    for parser in parsers:
        parser.add_argument("id", metavar="ID")
    parsers[0].add_argument("--step", help="only what this step changed")
    parsers[0].add_argument("--stat", action="store_true", help="only list the files")
    parsers[1].add_argument(
        "--branch", metavar="NAME", help="make a branch; leave the folder alone"
    )


async def diff(cli: Invocation) -> Exit:
    """Print what a plan has changed in its copy."""
    async with cli.client() as client:
        whole = await _read(client, cli.args.id, cli.args.step)
    if cli.terminal.as_json:
        cli.terminal.data(whole)
    elif cli.args.stat:
        cli.terminal.say(_files_text(whole, len(whole.files)))
    elif sys.stdout.isatty():
        _print_patch(cli.terminal, whole)
    else:
        # A pipe gets the patch as it is, so that it can be applied.
        sys.stdout.buffer.write(whole.patch.encode())
    return Exit.OK


async def apply(cli: Invocation) -> Exit:
    """Bring an ended plan's changes into its folder, or onto a new branch."""
    async with cli.client() as client:
        plan = await client.plan.apply(cli.args.id, branch=cli.args.branch)
    cli.terminal.result(plan, outcome_text(plan))
    return Exit.OK


async def discard(cli: Invocation) -> Exit:
    """Delete an ended plan's changes."""
    async with cli.client() as client:
        plan = await client.plan.discard(cli.args.id)
    cli.terminal.result(plan, outcome_text(plan))
    return Exit.OK


async def offer(client: AsyncClient, terminal: Terminal, plan: Plan, *, applying: bool) -> Plan:
    """At a plan's end, if it has changes."""
    changed = await client.plan.diff(plan.id)
    terminal.say(f"It changed, in its copy:\n{_files_text(changed, _FILES_SHOWN)}")
    if applying:
        plan = await client.plan.apply(plan.id)
    choices = {"d": "diff", "a": "apply", "b": "branch", "x": "discard", "l": "later"}
    if not (plan.copy and plan.copy.repository):
        del choices["b"]
    while terminal.interactive and plan.changes is Changes.PENDING:
        answer = await terminal.choose("Now:", choices)
        try:
            if answer == "l":
                break
            if answer == "d":
                _print_patch(terminal, await _read(client, plan.id, None))
            elif answer == "x":
                sure = await terminal.choose("Delete them for good?", {"y": "yes", "n": "no"})
                plan = await client.plan.discard(plan.id) if sure == "y" else plan
            else:
                default = f"pilotd/{plan.id}"
                name = (
                    (await terminal.ask(f"Name ({default}):") or default) if answer == "b" else None
                )
                plan = await client.plan.apply(plan.id, branch=name)
        except RpcError as error:
            terminal.say(str(error), "red")
    terminal.say(outcome_text(plan))
    return plan


def outcome_text(plan: Plan) -> str:
    if plan.changes is Changes.PENDING:
        return f"Your folder is unchanged. Go on with: pilotctl plan diff|apply|discard {plan.id}"
    if plan.changes is Changes.APPLIED and plan.copy and plan.copy.branch:
        return f"The changes are on the branch {plan.copy.branch}."
    return f"The changes are {plan.changes}."


async def _read(client: AsyncClient, plan_id: str, step_id: str | None) -> PlanDiff:
    whole = await client.plan.diff(plan_id, step_id=step_id)
    while whole.next_offset is not None:
        piece = await client.plan.diff(plan_id, step_id=step_id, offset=whole.next_offset)
        whole.patch, whole.next_offset = whole.patch + piece.patch, piece.next_offset
    return whole


def _files_text(changed: PlanDiff, most: int) -> str:
    lines = [
        f"  {file.status:<8} {one_line(file.path)} "
        + ("(binary)" if file.additions is None else f"(+{file.additions} -{file.deletions})")
        for file in changed.files[:most]
    ]
    more = changed.total_files - len(lines)
    return "\n".join([*lines, *([f"  and {more} more"] if more else [])]) or "  nothing"


def _print_patch(terminal: Terminal, changed: PlanDiff) -> None:
    for line in changed.patch.removesuffix("\n").split("\n"):
        terminal.say(line, _LINE_STYLES.get(line[:1]))
