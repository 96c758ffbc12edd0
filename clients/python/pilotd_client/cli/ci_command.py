"""`pilotctl ci`: one plan on a daemon of its own, with nobody to ask."""

import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import anyio.abc
import msgspec

from pilotd_client import AsyncClient, connect_async
from pilotd_client.address import Address
from pilotd_client.cli import local_daemon, plan_file, plan_options
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.follow_plan import PlanFollower
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.tasks import task_group
from pilotd_protocol import Changes, Plan, PlanStatus, RpcError
from pilotd_protocol.decoding import BadInput


def register(commands: Subparsers) -> None:
    parser = add_command(commands, "ci", ci)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", help="a plan file; - for standard input")
    source.add_argument("--goal", help="have a planner draft the steps")
    parser.add_argument("-C", "--workspace", metavar="DIR", help="default: this folder")
    parser.add_argument("--config", metavar="FILE", help="the daemon's config")
    parser.add_argument("--report", metavar="FILE", help="write it here, not to standard output")
    parser.add_argument("--apply", action="store_true", help="apply the changes if it completes")
    plan_options.add_plan_options(parser)


async def ci(cli: Invocation) -> Exit:
    """Run one plan on a daemon of its own. It approves it, and fails where a person is needed."""
    args, terminal = cli.args, cli.terminal
    terminal.unattended(data_on_stdout=args.report is None)
    if args.url:
        raise BadInput("--url: ci starts a daemon of its own.")
    if args.report and not Path(args.report).absolute().parent.is_dir():
        raise BadInput(f"--report: the folder of {args.report} does not exist.")
    if args.goal is not None and not args.goal.strip():
        raise BadInput("--goal: it is empty.")
    given = (
        {"goal": args.goal} if args.goal else msgspec.to_builtins(plan_file.read_plan(args.file))
    )
    params = plan_options.with_flags(given, args)
    params["workspace"] = args.workspace or given.get("workspace", ".")
    address = Address.of(None, None, args.state_dir or tempfile.mkdtemp(prefix="pilotd-ci-"))
    job = _Job(cli)
    try:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with (
                local_daemon.own_daemon(address, args.config),
                connect_async(state_dir=address.folder, reconnect_timeout=5) as client,
            ):
                return await job.run(client, params, signals)
    finally:
        if job.keeps_work:
            terminal.note(f"Its changes are kept. To reach them, add: --state-dir {address.folder}")
        elif not args.state_dir:
            shutil.rmtree(address.folder, ignore_errors=True)


class _Follower(PlanFollower):
    can_come_back = False

    async def _offer_changes(self, plan: Plan) -> None:
        return


class _Job:
    def __init__(self, cli: Invocation) -> None:
        self.keeps_work = False
        self._cli = cli

    async def run(
        self, client: AsyncClient, params: dict[str, Any], signals: AsyncIterator[signal.Signals]
    ) -> Exit:
        plan, outcome = await client.plan.create(**params), Exit.CANCELLED
        self.keeps_work = True
        follower = _Follower(
            client, self._cli.terminal, plan, approve=True, autonomy=None, apply=False, wait=False
        )
        try:
            async with task_group() as tasks:
                tasks.start_soon(_cancel_at_a_signal, signals, tasks)
                outcome = await follower.follow()
            if self._cli.args.apply and follower.subject.status is PlanStatus.COMPLETED:
                await self._apply(client, plan.id)
        finally:
            await self._conclude(client, plan.id, follower.subject)
        return outcome

    async def _apply(self, client: AsyncClient, plan_id: str) -> None:
        if "apply" in (await client.plan.get(plan_id)).actions:
            await client.plan.apply(plan_id)
            self._cli.terminal.say("The changes are applied.")

    async def _conclude(self, client: AsyncClient, plan_id: str, last_seen: Plan) -> None:
        args, terminal = self._cli.args, self._cli.terminal
        # Read first if it waits, since the report then says what for.
        waiting = await client.plan.report(plan_id) if last_seen.pending else None
        with suppress(RpcError):
            await client.plan.cancel(plan_id)
        plan, report = await client.plan.get(plan_id), waiting or await client.plan.report(plan_id)
        self.keeps_work = plan.changes is Changes.PENDING or bool(plan.copy and plan.copy.kept)
        if args.report:
            try:
                Path(args.report).write_text(report.markdown, encoding="utf-8")
            except OSError as error:
                raise BadInput(f"--report: {args.report}: {error.strerror}.") from None
        elif not terminal.as_json:
            sys.stdout.buffer.write(report.markdown.encode())


async def _cancel_at_a_signal(
    signals: AsyncIterator[signal.Signals], tasks: anyio.abc.TaskGroup
) -> None:
    await anext(signals)
    tasks.cancel_scope.cancel()
