"""`pilotctl plan`."""

import argparse
import re
from contextlib import suppress
from typing import Any

import msgspec

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli import change_commands, plan_file, plan_options, result_commands, views
from pilotd_client.cli.editor import edit_plan
from pilotd_client.cli.exits import Exit, exit_for
from pilotd_client.cli.follow_plan import PlanFollower
from pilotd_client.cli.invocation import (
    Invocation,
    Subparsers,
    add_autonomy,
    add_command,
    add_group,
    add_search,
    add_wait,
    search_filters,
)
from pilotd_client.cli.paging import gather
from pilotd_client.cli.terminal import table
from pilotd_protocol import Comment, Plan, PlanStatus, StepStatus
from pilotd_protocol.decoding import BadInput

_OF_FOLLOW_UP = ("goal", "title", "verify")


def register(commands: Subparsers) -> Subparsers:
    plan = add_group(commands, "plan", 'Plan and run work: pilotctl plan "GOAL"')
    new, run = add_command(plan, "new", from_goal), add_command(plan, "run", from_file)
    new.add_argument("goal")
    source = run.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", help="TOML or JSON; - for standard input")
    source.add_argument("--example", action="store_true", help="run the example plan")
    for parser in (new, run):
        parser.add_argument(
            "-C",
            "--workspace",
            action="append",
            metavar="DIR",
            help="default: this folder. Repeat it for a plan in each",
        )
        plan_options.add_plan_options(parser)
    named = {
        command.__name__: add_command(plan, command.__name__.replace("_", "-"), command)
        for command in (watch, show, approve, edit, revise, reject, cancel, resolve, follow_up)
    }
    for parser in named.values():
        parser.add_argument("id", metavar="ID")
    _add_follow_up(named["follow_up"])
    for parser in (new, run, named["follow_up"]):
        parser.add_argument("-d", "--detach", action="store_true", help="do not follow the plan")
    for parser in (new, run, named["watch"], named["follow_up"]):
        add_wait(parser)
        parser.add_argument(
            "--apply", action="store_true", help="apply the changes if it completes"
        )
    plan_options.add_budget(named["resolve"])
    add_autonomy(named["approve"])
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
    add_search(listing)
    change_commands.register(plan)
    result_commands.register(plan)
    add_command(plan, "example", example)
    return plan


def _add_follow_up(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feedback", nargs="?", help="what to do next")
    parser.add_argument("--steps", metavar="FILE", help="take the steps from here, not a planner")
    parser.add_argument("--comment", action="append", metavar="PATH:LINE:TEXT", help="on a line")
    parser.add_argument("--from-step", metavar="STEP", help="go back to just after this step")
    parser.add_argument("--refresh", action="store_true", help="start on your folder as it is now")
    plan_options.add_follow_up_options(parser)
    add_autonomy(parser)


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


async def follow_up(cli: Invocation) -> Exit:
    """Go on from a plan that has ended: with feedback, comments on lines, or more steps."""
    args = cli.args
    _check_detach(cli)
    if args.autonomy and not args.yes:
        raise BadInput("--autonomy goes with --yes here. Otherwise, choose it when you approve.")
    async with cli.client() as client:
        file = plan_file.read_plan(args.steps) if args.steps else None
        plan = await client.plan.follow_up(
            args.id,
            feedback=args.feedback or (file.goal if file else None) or None,
            steps=plan_file.only_steps(file, await client.plan.get(args.id), _OF_FOLLOW_UP)
            if file
            else None,
            comments=list(map(_comment, args.comment or ())),
            from_step=args.from_step,
            refresh=args.refresh,
            title=file.title if file else None,
            profile=args.profile,
            max_parallel=args.max_parallel,
            verify=file.verify if file and args.verify is None else args.verify,
            files=args.attached,
        )
        return await _go_on(cli, client, [plan])


async def watch(cli: Invocation) -> Exit:
    """Follow a plan, and answer what it asks."""
    async with cli.client() as client:
        return await _follow(cli, client, await client.plan.get(cli.args.id))


async def show(cli: Invocation) -> Exit:
    """Print a plan as it stands."""
    async with cli.client() as client:
        plan = await client.plan.get(cli.args.id)
        await client.plan.mark_seen(plan.id, seq=plan.seq)
    cli.terminal.result(plan, views.plan_text(plan))
    return Exit.OK


async def list_plans(cli: Invocation) -> Exit:
    """List plans, newest first."""
    async with cli.client() as client:
        page = await gather(
            client.plan.list, cli.args.limit, status=cli.args.status, **search_filters(cli.args)
        )
    rows = [["ID", "STATUS", "STEPS", "CHANGES", "CREATED", "FOLDER", "TITLE"]]
    for plan in page.items:
        done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
        created = views.local_time(plan.created_at)
        progress, folder = f"{done}/{len(plan.steps)}", views.folder_text(plan.workspace)
        rows.append([plan.id, plan.status, progress, plan.changes, created, folder, plan.title])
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
            plan.id,
            revision=plan.revision,
            steps=steps,
            setup=file.setup,
            notes=file.notes,
            verify=file.verify,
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
        budget = plan_options.budget(
            args, msgspec.to_builtins((await client.plan.get(args.id)).budget)
        )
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
    _check_detach(cli)
    params, plans = plan_options.with_flags(params, cli.args), []
    async with cli.client() as client:
        try:
            for folder in dict.fromkeys(cli.args.workspace or [params.get("workspace", ".")]):
                plans.append(await client.plan.create(**params | {"workspace": folder}))
        except RpcError:
            # None of them has been approved, so nothing is lost.
            for plan in plans:
                with suppress(RpcError):
                    await client.plan.cancel(plan.id)
            raise
        return await _go_on(cli, client, plans)


def _check_detach(cli: Invocation) -> None:
    if cli.args.detach and cli.args.apply:
        raise BadInput("--apply needs pilotctl to stay. With --detach, use --branch instead.")


async def _go_on(cli: Invocation, client: AsyncClient, plans: list[Plan]) -> Exit:
    """Several plans run side by side, and are shown one after another."""
    if not (plans[1:] or cli.args.detach):
        return await _follow(cli, client, plans[0])
    cli.farewell = "Detached. Find them with: pilotctl plan list"
    if cli.args.yes:
        plans = [await _approved(cli, client, plan) for plan in plans]
    if cli.args.detach:
        for plan in plans:
            _report(cli, plan)
        return max(exit_for(plan) if plan.final else Exit.OK for plan in plans)
    return max([await _follow(cli, client, await client.plan.get(p.id), yes=False) for p in plans])


async def _approved(cli: Invocation, client: AsyncClient, plan: Plan) -> Plan:
    if plan.status is PlanStatus.DRAFTING:
        plan = await client.plan.wait(plan.id)
    if plan.status is not PlanStatus.PROPOSED:
        return plan
    if plan.warnings:
        cli.terminal.note(f"{_status_text(plan)}\n{views.warnings_text(plan.warnings)}")
    return await client.plan.approve(plan.id, revision=plan.revision, autonomy=cli.args.autonomy)


async def _follow(cli: Invocation, client: AsyncClient, plan: Plan, *, yes: bool = True) -> Exit:
    cli.farewell = f"Detached. Come back with: {views.watch_command(plan)}"
    # --yes never stands for a revision that is made after the plan has started.
    approving = yes and cli.args.yes and plan.status in (PlanStatus.DRAFTING, PlanStatus.PROPOSED)
    follower = PlanFollower(
        client,
        cli.terminal,
        plan,
        approve=approving,
        autonomy=getattr(cli.args, "autonomy", None),
        apply=getattr(cli.args, "apply", False),
        wait=cli.args.wait,
    )
    outcome = await follower.follow()
    await client.plan.mark_seen(plan.id, seq=follower.subject.seq)
    return outcome


def _comment(text: str) -> Comment:
    if not (found := re.fullmatch(r"(.+?):([1-9]\d{0,8}):\s*(.+)", text, re.DOTALL)):
        raise BadInput("--comment takes PATH:LINE:TEXT, such as src/app.py:12:Use a set here.")
    return Comment(path=found[1], line=int(found[2]), text=found[3])


def _status_text(plan: Plan) -> str:
    follow = "" if plan.final else f" Follow it with: pilotctl plan watch {plan.id}"
    where = views.folder_text(plan.workspace)
    return f"Plan {plan.id}, revision {plan.revision}, is {plan.status} (in {where}).{follow}"


def _report(cli: Invocation, plan: Plan) -> Exit:
    cli.terminal.result(plan, _status_text(plan))
    return Exit.OK
