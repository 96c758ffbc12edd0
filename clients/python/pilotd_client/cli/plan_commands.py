"""`pilotctl plan`."""

from typing import Any

import msgspec

from pilotd_client import AsyncClient
from pilotd_client.cli import change_commands, plan_file, views
from pilotd_client.cli.editor import edit_plan
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.follow_plan import PlanFollower
from pilotd_client.cli.invocation import (
    Invocation,
    Subparsers,
    add_autonomy,
    add_command,
    add_group,
    add_wait,
)
from pilotd_client.cli.paging import gather
from pilotd_client.cli.terminal import table
from pilotd_protocol import Plan, PlanStatus, StepStatus
from pilotd_protocol.decoding import BadInput

_BUDGETS = {"seconds": float, "tokens": int, "cost": float}
_SETTINGS = (
    "workspace",
    "profile",
    "max_parallel",
    "max_iterations",
    "on_failure",
    "isolation",
    "setup",
    "leave_out",
    "autonomy",
)


def register(commands: Subparsers) -> Subparsers:
    plan = add_group(commands, "plan", 'Plan and run work: pilotctl plan "GOAL"')
    new, run = add_command(plan, "new", from_goal), add_command(plan, "run", from_file)
    new.add_argument("goal")
    source = run.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", help="TOML or JSON; - for standard input")
    source.add_argument("--example", action="store_true", help="run the example plan")
    for parser in (new, run):
        parser.add_argument("--profile", help="default: the daemon's default profile")
        parser.add_argument("-C", "--workspace", metavar="DIR", help="default: this folder")
        parser.add_argument("--max-parallel", type=int, metavar="N", help="steps at once")
        parser.add_argument("--max-iterations", type=int, metavar="N", help="lower the cap")
        parser.add_argument("--on-failure", metavar="MODE", help="auto, escalate or fail")
        parser.add_argument("--isolation", metavar="MODE", help="copy (default) or none")
        parser.add_argument("--setup", metavar="COMMAND", help="prepares the copy, before any step")
        parser.add_argument(
            "--leave-out", action="append", metavar="PATTERN", help="untracked files not to copy"
        )
    named = {
        command.__name__: add_command(plan, command.__name__, command)
        for command in (watch, show, approve, edit, revise, reject, cancel, resolve)
    }
    for parser in named.values():
        parser.add_argument("id", metavar="ID")
    for parser in (new, run, named["watch"]):
        add_wait(parser)
        parser.add_argument(
            "--apply", action="store_true", help="apply the changes if it completes"
        )
    for parser in (new, run, named["resolve"]):
        for name, type_ in _BUDGETS.items():
            parser.add_argument(f"--max-{name}", type=type_, metavar="N", help="the plan's budget")
    for parser in (new, run, named["approve"]):
        add_autonomy(parser)
    named["resolve"].add_argument("--guidance", help="told to the retried step, or the planner")
    named["approve"].add_argument("--revision", type=int, help="refuse if the plan has changed")
    named["edit"].add_argument("file", nargs="?", help="take the steps from here, not $EDITOR")
    named["revise"].add_argument("feedback")
    named["resolve"].add_argument("action", choices=("retry", "continue", "adapt", "abort"))
    named["resolve"].add_argument("--step", help="default: every step that failed")
    named["resolve"].add_argument(
        "--refresh", action="store_true", help="with retry: first bring in your newer changes"
    )
    listing = add_command(plan, "list", list_plans)
    listing.add_argument("--status")
    listing.add_argument("--limit", type=int, default=20)
    change_commands.register(plan)
    add_command(plan, "example", example)
    return plan


async def from_goal(cli: Invocation) -> Exit:
    """Have an agent draft a plan, then review and follow it. The word "new" is optional."""
    return await _create(cli, {"goal": cli.args.goal})


async def from_file(cli: Invocation) -> Exit:
    """Review and follow a plan written in a file."""
    if cli.args.example:
        plan = plan_file.parse_plan(plan_file.example())
    else:
        plan = plan_file.read_plan(cli.args.file)
    return await _create(cli, msgspec.to_builtins(plan))


async def watch(cli: Invocation) -> Exit:
    """Follow a plan, and answer what it asks."""
    async with cli.client() as client:
        return await _follow(cli, client, await client.plan.get(cli.args.id))


async def show(cli: Invocation) -> Exit:
    """Print a plan as it stands."""
    async with cli.client() as client:
        plan = await client.plan.get(cli.args.id)
    cli.terminal.result(plan, views.plan_text(plan))
    return Exit.OK


async def list_plans(cli: Invocation) -> Exit:
    """List plans, newest first."""
    async with cli.client() as client:
        page = await gather(client.plan.list, cli.args.limit, status=cli.args.status)
    rows = [["ID", "STATUS", "STEPS", "CHANGES", "CREATED", "TITLE"]]
    for plan in page.items:
        done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
        created = views.local_time(plan.created_at)
        rows.append(
            [plan.id, plan.status, f"{done}/{len(plan.steps)}", plan.changes, created, plan.title]
        )
    cli.terminal.result(page, table(rows) if page.items else "No plans.")
    return Exit.OK


async def approve(cli: Invocation) -> Exit:
    """Approve a proposed plan."""
    async with cli.client() as client:
        revision = cli.args.revision
        if revision is None:
            revision = (await client.plan.get(cli.args.id)).revision
        plan = await client.plan.approve(cli.args.id, revision=revision, autonomy=cli.args.autonomy)
    if plan.warnings:
        cli.terminal.note(views.warnings_text(plan.warnings))
    return _report(cli, plan)


async def edit(cli: Invocation) -> Exit:
    """Change a plan's steps. The new revision needs approval."""
    if cli.args.file is None and not cli.terminal.interactive:
        raise BadInput("There is no terminal for an editor. Name a file that holds the steps.")
    async with cli.client() as client:
        plan = await client.plan.get(cli.args.id)
        if cli.args.file is None:
            return _report(cli, await edit_plan(client, cli.terminal, plan) or plan)
        file = plan_file.read_plan(cli.args.file)
        steps = plan_file.only_steps(file, plan) or []
        edited = await client.plan.edit(
            plan.id, revision=plan.revision, steps=steps, setup=file.setup, notes=file.notes
        )
        return _report(cli, edited)


async def revise(cli: Invocation) -> Exit:
    """Ask the planner for a new revision."""
    async with cli.client() as client:
        plan = await client.plan.get(cli.args.id)
        plan = await client.plan.revise(plan.id, revision=plan.revision, feedback=cli.args.feedback)
    return _report(cli, plan)


async def reject(cli: Invocation) -> Exit:
    """Reject a proposed plan."""
    async with cli.client() as client:
        return _report(cli, await client.plan.reject(cli.args.id))


async def cancel(cli: Invocation) -> Exit:
    """Stop a plan and its runs."""
    async with cli.client() as client:
        return _report(cli, await client.plan.cancel(cli.args.id))


async def resolve(cli: Invocation) -> Exit:
    """Decide what follows a failed step."""
    args = cli.args
    async with cli.client() as client:
        budget = _budget(cli, msgspec.to_builtins((await client.plan.get(args.id)).budget))
        plan = await client.plan.resolve(
            args.id,
            action=args.action,
            step_id=args.step,
            guidance=args.guidance,
            budget=budget,
            refresh=args.refresh,
        )
    return _report(cli, plan)


async def example(cli: Invocation) -> Exit:
    """Print an example plan file."""
    print(plan_file.example().decode(), end="")
    return Exit.OK


async def _create(cli: Invocation, params: dict[str, Any]) -> Exit:
    flags = {key: value for key in _SETTINGS if (value := getattr(cli.args, key)) is not None}
    flags["budget"] = _budget(cli, params.get("budget", {}))
    async with cli.client() as client:
        plan = await client.plan.create(**{"workspace": ".", **params, **flags})
        return await _follow(cli, client, plan)


async def _follow(cli: Invocation, client: AsyncClient, plan: Plan) -> Exit:
    cli.farewell = f"Detached. Come back with: {views.watch_command(plan)}"
    # --yes never stands for a revision that is made after the plan has started.
    approving = cli.args.yes and plan.status in (PlanStatus.DRAFTING, PlanStatus.PROPOSED)
    follower = PlanFollower(
        client,
        cli.terminal,
        plan,
        approve=approving,
        apply=getattr(cli.args, "apply", False),
        wait=cli.args.wait,
    )
    return await follower.follow()


def _budget(cli: Invocation, before: dict[str, float]) -> dict[str, float]:
    flags = {name: getattr(cli.args, f"max_{name}") for name in _BUDGETS}
    return before | {name: value for name, value in flags.items() if value is not None}


def _report(cli: Invocation, plan: Plan) -> Exit:
    follow = "" if plan.final else f" Follow it with: pilotctl plan watch {plan.id}"
    cli.terminal.result(
        plan, f"Plan {plan.id}, revision {plan.revision}, is {plan.status}.{follow}"
    )
    return Exit.OK
