"""What a plan changed in its copy: `pilotctl plan diff`, `apply` and `discard`."""

import sys
from collections.abc import Collection

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli import seen_diffs
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_client.cli.views import warnings_text
from pilotd_protocol import Changes, ErrorKind, Plan, PlanDiff

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_FILES_SHOWN = 30
_OTHER_BRANCH = "You have changed branch"


def register(plan: Subparsers) -> None:
    parsers = [add_command(plan, command.__name__, command) for command in (diff, apply, discard)]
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
    """Print what a plan has changed in its copy."""
    async with cli.client() as client:
        plan = await client.plan.get(cli.args.id)
        whole = await client.plan.diff(plan.id, step_id=cli.args.step)
        if cli.terminal.as_json or not cli.args.stat:
            await _read_the_rest(client, whole)
    if whole.snapshot and whole.step_id is None and "apply" in plan.actions:
        seen_diffs.remember(plan.id, whole.snapshot)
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
    """Bring an ended plan's changes into its folder, or onto a new branch."""
    args, terminal = cli.args, cli.terminal
    async with cli.client() as client:
        snapshot = args.snapshot or seen_diffs.recall(args.id)
        plan = await _apply(client, terminal, args.id, args.branch, snapshot, ())
        plan = plan or await client.plan.get(args.id)
    terminal.result(plan, outcome_text(plan))
    return Exit.OK


async def discard(cli: Invocation) -> Exit:
    """Delete an ended plan's changes, or the copy that was kept of it."""
    async with cli.client() as client:
        plan = await client.plan.discard(cli.args.id)
    seen_diffs.forget(plan.id)
    applied = plan.changes is Changes.APPLIED
    cli.terminal.result(plan, "The copy is deleted." if applied else outcome_text(plan))
    return Exit.OK


async def offer(client: AsyncClient, terminal: Terminal, plan: Plan, *, applying: bool) -> Plan:
    """At a plan's end, if it has changes. Its warnings have been shown."""
    changed = await client.plan.diff(plan.id)
    terminal.say(f"It changed, in its copy:\n{_files_text(changed, _FILES_SHOWN)}")
    if applying and not terminal.interactive:
        _refuse_another_branch(changed)
    if applying:
        plan = (
            await _apply(client, terminal, plan.id, None, changed.snapshot, plan.warnings) or plan
        )
    choices = {"d": "diff", "a": "apply", "b": "branch", "x": "discard", "l": "later"}
    if not (plan.copy and plan.copy.repository):
        del choices["b"]
    while terminal.interactive and plan.changes is Changes.PENDING:
        answer = await terminal.choose("Now:", choices)
        try:
            if answer == "l":
                break
            if answer == "d":
                changed = await client.plan.diff(plan.id)
                await _read_the_rest(client, changed)
                _print_patch(terminal, changed)
            elif answer == "x":
                sure = await terminal.choose("Delete them for good?", {"y": "yes", "n": "no"})
                plan = await client.plan.discard(plan.id) if sure == "y" else plan
            else:
                default = f"pilotd/{plan.id}"
                name = (
                    (await terminal.ask(f"Name ({default}):") or default) if answer == "b" else None
                )
                seen = changed.snapshot
                plan = await _apply(client, terminal, plan.id, name, seen, plan.warnings) or plan
        except RpcError as error:
            terminal.say(str(error), "red")
    if plan.changes is Changes.PENDING and changed.snapshot:
        seen_diffs.remember(plan.id, changed.snapshot)
    terminal.say(outcome_text(plan))
    return plan


def _refuse_another_branch(changed: PlanDiff) -> None:
    """`--apply` was given before the change of branch, and there is nobody to ask."""
    for text in changed.warnings:
        if text.startswith(_OTHER_BRANCH):
            way_out = f"Nothing was applied. To go on: pilotctl plan apply {changed.plan_id}"
            raise RpcError(ErrorKind.CONFLICT, f"{text} {way_out}")


async def _apply(
    client: AsyncClient,
    terminal: Terminal,
    plan_id: str,
    branch: str | None,
    snapshot: str | None,
    shown: Collection[str],
) -> Plan | None:
    """None if the person thinks again, after a warning that is not among those `shown`."""
    try:
        now = await client.plan.diff(plan_id)
    except RpcError:
        # A token may be allowed to apply and not to read. Any other cause stops the apply too.
        now = PlanDiff(plan_id=plan_id, step_id=None)
    told = [text for text in now.warnings if text not in shown]
    if told and branch is None:
        terminal.note(warnings_text(told))
        choices = {"y": "yes", "n": "no"}
        if terminal.interactive and await terminal.choose("Apply?", choices) == "n":
            return None
    plan = await client.plan.apply(plan_id, branch=branch, snapshot=snapshot or now.snapshot)
    seen_diffs.forget(plan_id)
    if branch is not None and (told := [text for text in told if text in plan.warnings]):
        terminal.note(warnings_text(told))
    return plan


def outcome_text(plan: Plan) -> str:
    if plan.changes is Changes.PENDING:
        return f"Your folder is unchanged. Go on with: pilotctl plan diff|apply|discard {plan.id}"
    if plan.changes is Changes.APPLIED and plan.copy and plan.copy.branch:
        return f"The changes are on the branch {plan.copy.branch}."
    return f"The changes are {plan.changes}."


async def _read_the_rest(client: AsyncClient, whole: PlanDiff) -> None:
    pieces = [whole.patch]
    while whole.next_offset is not None:
        piece = await client.plan.diff(
            whole.plan_id, step_id=whole.step_id, offset=whole.next_offset, snapshot=whole.snapshot
        )
        pieces.append(piece.patch)
        whole.next_offset = piece.next_offset
    whole.patch = "".join(pieces)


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
