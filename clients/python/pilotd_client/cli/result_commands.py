"""What came of a plan: `pilotctl plan report` and `deliver`."""

from pilotd_client.cli import seen_diffs, views
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.cli.plan_options import add_delivery


def register(plan: Subparsers) -> None:
    parsers = [add_command(plan, command.__name__, command) for command in (report, deliver)]
    for parser in parsers:
        parser.add_argument("id", metavar="ID")
    add_delivery(parsers[1])


async def report(cli: Invocation) -> Exit:
    """Print a plan's report, in Markdown."""
    async with cli.client() as client:
        plan = await client.plan.mark_seen(cli.args.id)
        written = await client.plan.report(plan.id)
    cli.terminal.result(written, written.markdown.rstrip("\n"))
    return Exit.OK


async def deliver(cli: Invocation) -> Exit:
    """Put an ended plan's changes on a branch, with a commit for each step, and pass that on."""
    args = cli.args
    async with cli.client() as client:
        shown = seen_diffs.recall(args.id)
        await client.plan.deliver(args.id, branch=args.branch, to=args.to, snapshot=shown)
        plan = await client.plan.wait(args.id)
        await client.plan.mark_seen(plan.id, seq=plan.seq)
    assert plan.delivery is not None
    cli.terminal.result(plan, views.delivery_text(plan.delivery))
    if plan.delivery.error:
        return Exit.FAILED
    seen_diffs.forget(plan.id)
    return Exit.OK
