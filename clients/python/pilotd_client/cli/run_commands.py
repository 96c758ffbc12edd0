"""`pilotctl run` and the commands that act on a run."""

import argparse
import sys
from typing import Any

import msgspec

from pilotd_client import AsyncClient
from pilotd_client.cli import plan_commands, views
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.follow_run import RunFollower
from pilotd_client.cli.invocation import (
    Command,
    Invocation,
    Subparsers,
    add_autonomy,
    add_command,
    add_profile,
    add_search,
    add_wait,
    pairs,
    search_filters,
)
from pilotd_client.cli.outages import outage_text
from pilotd_client.cli.paging import file_pieces, gather
from pilotd_client.cli.run_views import run_table, run_text
from pilotd_client.cli.terminal import indented, table
from pilotd_client.cli.transcript_view import TranscriptView
from pilotd_client.tasks import task_group
from pilotd_protocol import METHODS, Run
from pilotd_protocol.decoding import decode_text

_SETTINGS = ("mode", "model", "effort")


def register(commands: Subparsers) -> None:
    start = add_command(commands, "run", run)
    start.add_argument("prompt", help="- reads standard input")
    start.add_argument("-i", "--interactive", action="store_true", help="reply after each turn")
    add_profile(start)
    start.add_argument("-C", "--workspace", metavar="DIR", help="default: this folder")
    start.add_argument("--isolation", metavar="MODE", help="copy, or none (default)")
    start.add_argument("--apply", action="store_true", help="apply a copy's changes at the end")
    start.add_argument(
        "--continue", dest="continues", metavar="ID", help="go on from an ended chat"
    )
    add_autonomy(start)
    listing = add_command(commands, "runs", runs)
    for name in ("--status", "--backend", "--plan"):
        listing.add_argument(name)
    listing.add_argument("--archived", action="store_true", help="list the archived ones")
    listing.add_argument("--limit", type=int, default=20)
    add_search(listing)
    add_command(commands, "inbox", inbox)
    add_command(commands, "acp", acp).add_argument(
        "--profile", help="default: the daemon's default"
    )
    on_one = [show, watch, reply, configure, connect, archive, draft, files, cat, log]
    named = {c.__name__: add_command(commands, c.__name__, c) for c in on_one}
    for action in ("interrupt", "withdraw", "finish", "disconnect", "cancel"):
        named[action] = add_command(commands, action, _plain(action))
    named["disconnect"].add_argument("--withdraw", action="store_true", help="drop unsent replies")
    for parser in named.values():
        parser.add_argument("id", metavar="ID")
    _add_reply_options(named["reply"])
    for parser in (start, named["reply"]):
        parser.add_argument("--file", action="append", help="a file or an image for the agent")
    for parser in (start, named["reply"], named["connect"]):
        parser.add_argument("-d", "--detach", action="store_true", help="do not follow the run")
    for parser in (start, named["reply"], named["connect"], named["watch"]):
        add_wait(parser)
    for parser in (start, named["configure"]):
        for name in _SETTINGS:
            parser.add_argument(f"--{name}")
        parser.add_argument(
            "--set", action="append", metavar="OPTION=VALUE", help="another option of the agent's"
        )
    named["archive"].add_argument("--undo", action="store_true")
    named["draft"].add_argument("text", help="empty text clears it")
    named["files"].add_argument("path", nargs="?", default=".")
    named["cat"].add_argument("path")


def _add_reply_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", help="- reads standard input")
    parser.add_argument("--option", help="a quick reply's id")
    parser.add_argument("--field", action="append", metavar="NAME=VALUE", help="a form's field")
    parser.add_argument("--decline", action="store_true", help="refuse to answer the question")
    parser.add_argument("--to", metavar="QUESTION", help="refuse if this question is settled")


async def run(cli: Invocation) -> Exit:
    """Ask an agent, and follow its work."""
    args = cli.args
    async with cli.client() as client:
        started = await client.run.start(
            prompt=_text(args.prompt),
            workspace=args.workspace or (None if args.continues else "."),
            isolation=args.isolation or ("copy" if args.autonomy else None),
            autonomy=args.autonomy,
            continues=args.continues,
            profile=args.profile,
            interactive=args.interactive,
            files=args.file,
            **_settings(args),
        )
        if started.warnings:
            cli.terminal.note(views.warnings_text(started.warnings))
        return await follow(cli, client, started)


async def acp(cli: Invocation) -> Exit:
    """Be an ACP agent on the standard streams, for an editor."""
    from pilotd_client.acp.agent import Agent
    from pilotd_client.acp.editor import Editor

    async with cli.client() as client, task_group() as tasks:
        editor = Editor(tasks)
        await editor.serve(Agent(client, editor, cli.args.profile, tasks).handle)
    return Exit.OK


async def watch(cli: Invocation) -> Exit:
    """Follow a run or a plan, and answer what it asks."""
    if _is_plan(cli):
        return await plan_commands.watch(cli)
    async with cli.client() as client:
        return await follow(cli, client, await client.run.get(cli.args.id), history=True)


async def show(cli: Invocation) -> Exit:
    """Print a run with its transcript, or a plan."""
    if _is_plan(cli):
        return await plan_commands.show(cli)
    async with cli.client() as client:
        shown = await client.run.get(cli.args.id)
        items = (await gather(client.run.transcript, run_id=shown.id)).items
        await client.run.mark_seen(shown.id, seq=shown.seq)
    if cli.terminal.as_json:
        cli.terminal.data({**msgspec.to_builtins(shown), "transcript": items})
        return Exit.OK
    cli.terminal.say(run_text(shown) + "\n")
    view = TranscriptView(cli.terminal.say)
    for item in items:
        view.show(item, whole=True)
    view.end_line()
    return Exit.OK


async def runs(cli: Invocation) -> Exit:
    """List runs, newest first. A star marks news since you last looked."""
    args = cli.args
    filters = {"status": args.status, "backend": args.backend, "plan_id": args.plan}
    filters |= search_filters(args)
    async with cli.client() as client:
        page = await gather(client.run.list, args.limit, archived=args.archived, **filters)
    cli.terminal.result(page, run_table(page.items) if page.items else "No runs.")
    return Exit.OK


async def inbox(cli: Invocation) -> Exit:
    """List what waits for a person, unapplied changes, and failures that you have not seen."""
    async with cli.client() as client:
        page = await gather(client.inbox.list, include=["changes", "failures"])
    entries = (
        f"{views.local_time(pending.created_at)} {pending.kind}, "
        f"in {views.folder_text(pending.workspace or '')}\n"
        f"{indented('| ', pending.message, 2)}\n  {views.next_command(pending)}"
        for pending in page.items
    )
    cli.terminal.result(page, "\n".join(entries) or "Nothing is waiting.")
    return Exit.OK


async def reply(cli: Invocation) -> Exit:
    """Answer a run's question, or send it a message."""
    args = cli.args
    given = pairs(args.field, "--field takes NAME=VALUE.")
    values = {name: [v for n, v in given if n == name] for name, _ in given}
    async with cli.client() as client:
        replied = await client.run.reply(
            args.id,
            text=args.text and _text(args.text),
            option_id=args.option,
            fields={name: v[0] if len(v) == 1 else v for name, v in values.items()} or None,
            decline=args.decline,
            files=args.file,
            interaction_id=args.to,
        )
        return await follow(cli, client, replied)


async def connect(cli: Invocation) -> Exit:
    """Continue a disconnected run."""
    async with cli.client() as client:
        return await follow(cli, client, await client.run.connect(cli.args.id))


async def configure(cli: Invocation) -> Exit:
    """Change a run's mode, model, effort or other options."""
    settings = _settings(cli.args)
    async with cli.client() as client:
        changed = await client.run.configure(cli.args.id, **settings)
    cli.terminal.result(changed, run_text(changed))
    return Exit.OK


async def archive(cli: Invocation) -> Exit:
    """Hide a run from the list."""
    async with cli.client() as client:
        changed = await client.run.archive(cli.args.id, archived=not cli.args.undo)
    cli.terminal.result(changed, f"{changed.id} is {'' if changed.archived else 'not '}archived.")
    return Exit.OK


async def draft(cli: Invocation) -> Exit:
    """Keep text to send later. `show` prints it."""
    async with cli.client() as client:
        changed = await client.run.save_draft(cli.args.id, text=_text(cli.args.text))
    cli.terminal.result(changed, "Saved." if changed.draft else "Cleared.")
    return Exit.OK


async def files(cli: Invocation) -> Exit:
    """List a folder of a run's workspace."""
    async with cli.client() as client:
        page = await gather(client.run.files, run_id=cli.args.id, path=cli.args.path)
    cli.terminal.result(page, table([[e.kind, str(e.size), e.name] for e in page.items]))
    return Exit.OK


async def cat(cli: Invocation) -> Exit:
    """Print a file of a run's workspace or a plan's copy. A pipe gets its exact bytes."""
    async with cli.client() as client:
        async for data in file_pieces(client, cli.args.id, cli.args.path):
            if sys.stdout.isatty():
                cli.terminal.say(data.decode(errors="replace"), end="")
            else:
                sys.stdout.buffer.write(data)
    return Exit.OK


async def log(cli: Invocation) -> Exit:
    """Print what a run's agent wrote to its standard error."""
    async with cli.client() as client:
        agent_log = await client.run.log(cli.args.id)
    cli.terminal.result(agent_log, agent_log.text.rstrip("\n"))
    return Exit.OK


def _plain(action: str) -> Command:
    async def command(cli: Invocation) -> Exit:
        if action == "cancel" and _is_plan(cli):
            return await plan_commands.cancel(cli)
        more = {"withdraw": cli.args.withdraw} if action == "disconnect" else {}
        async with cli.client() as client:
            return _report(cli, await getattr(client.run, action)(cli.args.id, **more))

    command.__doc__ = METHODS[f"run.{action}"].summary
    return command


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    options = dict(pairs(args.set, "--set takes OPTION=VALUE."))
    return {**{name: getattr(args, name) for name in _SETTINGS}, "options": options or None}


def _is_plan(cli: Invocation) -> bool:
    return str(cli.args.id).startswith("plan_")


def _text(argument: str) -> str:
    return decode_text(sys.stdin.buffer.read()) if argument == "-" else argument


async def follow(
    cli: Invocation, client: AsyncClient, followed: Run, *, history: bool = False
) -> Exit:
    if getattr(cli.args, "detach", False):
        return _report(cli, followed)
    cli.farewell = f"Detached. Come back with: {views.watch_command(followed)}"
    follower = RunFollower(
        client,
        cli.terminal,
        followed,
        history=history,
        wait=cli.args.wait,
        apply=getattr(cli.args, "apply", False),
    )
    outcome = await follower.follow()
    await client.run.mark_seen(followed.id, seq=follower.subject.seq)
    return outcome


def _report(cli: Invocation, changed: Run) -> Exit:
    lines = (f"Run {changed.id} is {changed.status}.", outage_text(changed))
    cli.terminal.result(changed, "\n".join(filter(None, lines)))
    return Exit.OK
