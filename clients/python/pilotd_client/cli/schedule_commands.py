"""`pilotctl schedule`."""

import argparse
from typing import Any

import msgspec

from pilotd_client import AsyncClient
from pilotd_client.cli import plan_file
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import (
    Command,
    Invocation,
    Subparsers,
    add_autonomy,
    add_command,
    add_group,
    add_profile,
    duration,
)
from pilotd_client.cli.paging import gather
from pilotd_client.cli.plan_options import add_delivery, with_arguments_and_delivery
from pilotd_client.cli.skill_commands import add_skill_values, skill_values
from pilotd_client.cli.terminal import indented, one_line, table
from pilotd_client.cli.views import deliver_text, local_time, local_zone, warnings_text
from pilotd_protocol import FiringStatus, Schedule
from pilotd_protocol.decoding import BadInput
from pilotd_protocol.durations import duration_text

_SETTINGS = (
    "cron",
    "every",
    "timezone",
    "title",
    "overlap",
    "missed",
    "max_failures",
    "wait_limit",
)


def register(commands: Subparsers) -> None:
    group = add_group(commands, "schedule", "Start work by the clock", list_schedules)
    add_command(group, "list", list_schedules)
    named = {
        c.__name__: add_command(group, c.__name__, c)
        for c in (create, update, preview, show, history, trigger, delete)
    }
    named |= {verb: add_command(group, verb, _pausing(verb)) for verb in ("pause", "resume")}
    for name, parser in named.items():
        if name not in ("create", "preview"):
            parser.add_argument("id", metavar="ID")
        if name in ("create", "update", "preview"):
            parser.add_argument("--cron", help='such as "30 2 * * 1-5"')
            parser.add_argument("--every", help="such as 15m")
            parser.add_argument("--timezone", metavar="ZONE", help="default: this machine's")
        if name in ("create", "update"):
            _add_work(parser, required=name == "create")
    named["preview"].add_argument("--count", type=int, default=5)
    named["history"].add_argument("--limit", type=int, default=20)


def _add_work(parser: argparse.ArgumentParser, *, required: bool) -> None:
    work = parser.add_mutually_exclusive_group(required=required)
    work.add_argument("--prompt")
    work.add_argument("--skill", metavar="NAME")
    work.add_argument("--goal", help="its plan waits for approval each time")
    work.add_argument("--plan", metavar="FILE", help="its steps are read, and approved, now")
    add_skill_values(parser)
    add_profile(parser)
    parser.add_argument(
        "-C", "--workspace", metavar="DIR", help="default: this folder, or a skill's own"
    )
    add_autonomy(parser)
    add_delivery(parser)
    parser.add_argument("--title")
    parser.add_argument("--overlap", choices=("skip", "allow"))
    parser.add_argument("--missed", choices=("run_once", "skip"))
    parser.add_argument("--max-failures", type=int, metavar="N")
    parser.add_argument("--wait-limit", type=duration, metavar="TIME", help="such as 6h")


async def create(cli: Invocation) -> Exit:
    """Schedule a prompt, a skill, a goal or a plan file."""
    cli.args.timezone = cli.args.timezone or local_zone()
    async with cli.client() as client:
        return _report(cli, await client.schedule.create(**await _given(cli, client)))


async def update(cli: Invocation) -> Exit:
    """Change a schedule. New work keeps the profile, workspace and autonomy that it had."""
    async with cli.client() as client:
        old = await client.schedule.get(cli.args.id)
        given = await _given(cli, client, old.run or old.plan)
        return _report(cli, await client.schedule.update(cli.args.id, **given))


async def preview(cli: Invocation) -> Exit:
    """Print when a timing would fire."""
    args, zone = cli.args, cli.args.timezone or local_zone() or "UTC"
    async with cli.client() as client:
        found = await client.schedule.preview(
            cron=args.cron, every=args.every, timezone=zone, count=args.count
        )
    cli.terminal.result(
        found, "\n".join(f"{t.astimezone():%a %Y-%m-%d %H:%M:%S %Z}" for t in found.times)
    )
    return Exit.OK


async def list_schedules(cli: Invocation) -> Exit:
    """List the schedules."""
    async with cli.client() as client:
        page = await gather(client.schedule.list)
    rows = [[s.id, _timing(s), _next(s), s.title] for s in page.items]
    cli.terminal.result(page, table([["ID", "WHEN", "NEXT", "TITLE"], *rows]) if rows else "None.")
    return Exit.OK


async def show(cli: Invocation) -> Exit:
    """Print a schedule."""
    async with cli.client() as client:
        return _report(cli, await client.schedule.get(cli.args.id))


async def history(cli: Invocation) -> Exit:
    """List a schedule's firings, newest first."""
    async with cli.client() as client:
        page = await gather(client.schedule.history, cli.args.limit, schedule_id=cli.args.id)
    rows = [
        [
            local_time(f.due_at),
            f.status + (f" x{f.count}" if f.count > 1 else ""),
            f.run_id or f.plan_id or "",
            (f.reason or "")[:100],
        ]
        for f in page.items
    ]
    cli.terminal.result(
        page, table([["DUE", "STATUS", "WORK", ""], *rows]) if rows else "None yet."
    )
    return Exit.OK


async def trigger(cli: Invocation) -> Exit:
    """Fire a schedule now."""
    async with cli.client() as client:
        firing = await client.schedule.trigger(cli.args.id)
    started = firing.status not in (FiringStatus.SKIPPED, FiringStatus.REFUSED)
    watch = f"Follow it with: pilotctl watch {firing.run_id or firing.plan_id}"
    cli.terminal.result(firing, watch if started else f"It was {firing.status}: {firing.reason}")
    return Exit.OK if started else Exit.REFUSED


async def delete(cli: Invocation) -> Exit:
    """Delete a schedule. What it has started goes on."""
    async with cli.client() as client:
        cli.terminal.result(await client.schedule.delete(cli.args.id), f"{cli.args.id} is deleted.")
    return Exit.OK


def _pausing(verb: str) -> Command:
    async def command(cli: Invocation) -> Exit:
        async with cli.client() as client:
            return _report(cli, await client.schedule.update(cli.args.id, paused=verb == "pause"))

    command.__doc__ = f"{verb.capitalize()} a schedule."
    return command


async def _given(cli: Invocation, client: AsyncClient, old_work: object = None) -> dict[str, Any]:
    args = cli.args
    given = {name: getattr(args, name) for name in _SETTINGS}
    place, kept = _place_of(args), _place_of(old_work)
    is_plan = args.goal is not None or args.plan is not None
    if (args.input or args.file or (args.param and not is_plan)) and args.skill is None:
        raise BadInput("--input and --file go with --skill, and --param with that or --plan.")
    if (args.branch or args.to) and not is_plan:
        raise BadInput("--branch and --to go with --goal or --plan.")
    if args.autonomy and not (is_plan or args.prompt):
        raise BadInput("--autonomy goes with --goal, --plan or --prompt.")
    autonomy = args.autonomy or getattr(old_work, "autonomy", None)
    if args.skill is not None:
        skill = await client.skill.get(name=args.skill, **kept | place)
        given["run"] = {"skill": args.skill, **skill_values(args, skill), **kept, **place}
    elif args.prompt is not None:
        given["run"] = {"prompt": args.prompt, "workspace": ".", **kept, **place}
        given["run"] |= {"autonomy": autonomy, "isolation": "copy"} if autonomy else {}
    elif is_plan:
        plan = (
            msgspec.to_builtins(plan_file.read_plan(args.plan))
            if args.plan
            else {"goal": args.goal}
        )
        plan = with_arguments_and_delivery(plan, args)
        autonomy = plan.get("autonomy") or autonomy
        given["plan"] = {"workspace": ".", **kept, **plan, **place, "autonomy": autonomy}
    elif place:
        raise BadInput("--profile and --workspace go with the work. Give that again too.")
    return given


def _report(cli: Invocation, schedule: Schedule) -> Exit:
    work = msgspec.to_builtins(schedule.run or schedule.plan)
    fields = {
        "when": _timing(schedule),
        "next": _next(schedule),
        "why": schedule.pause_reason,
        "policy": f"overlap {schedule.overlap}, missed {schedule.missed}, "
        f"{schedule.failures} of {schedule.max_failures} failures",
        "owner": schedule.owner,
        **{
            key: work.get(key)
            for key in ("workspace", "profile", "autonomy", "prompt", "skill", "input", "goal")
        },
        "arguments": ", ".join(f"{k}={v}" for k, v in (work.get("arguments") or {}).items()),
        "setup": work.get("setup"),
        "verify": work.get("verify"),
        "deliver": schedule.plan and schedule.plan.deliver and deliver_text(schedule.plan.deliver),
        "leave out": ", ".join(work.get("leave_out") or ()),
        "pool": work.get("pool"),
        "send": ", ".join(work.get("send") or ()),
        "steps": "\n".join(
            f"{step['id']}: {step.get('command') or step['title']}"
            for step in work.get("steps") or ()
        ),
    }
    lines = [indented(f"{key + ':':<11}", str(text), 2) for key, text in fields.items() if text]
    lines += [warnings_text(schedule.warnings)] if schedule.warnings else []
    cli.terminal.result(
        schedule, "\n".join([f"Schedule {schedule.id}: {one_line(schedule.title)}", *lines])
    )
    return Exit.OK


def _place_of(source: object) -> dict[str, Any]:
    return {key: value for key in ("profile", "workspace") if (value := getattr(source, key, None))}


def _timing(schedule: Schedule) -> str:
    return (
        f"{schedule.cron} {schedule.timezone}"
        if schedule.cron
        else f"every {duration_text(schedule.every or 0)}"
    )


def _next(schedule: Schedule) -> str:
    return local_time(schedule.next_at) if schedule.next_at else "paused"
