"""`pilotctl usage`."""

from pilotd_client.cli import views
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_since, since
from pilotd_client.cli.terminal import table
from pilotd_protocol import UsageTotal
from pilotd_protocol.durations import duration_text


def register(commands: Subparsers) -> None:
    parser = add_command(commands, "usage", usage)
    parser.add_argument("--by", choices=("day", "project", "backend"), default="day")
    add_since(parser)


async def usage(cli: Invocation) -> Exit:
    """Total the time, tokens and cost of the stored runs."""
    args = cli.args
    async with cli.client() as client:
        summary = await client.usage.summary(
            since=since(args.since), by=args.by, timezone=views.local_zone()
        )
    name = views.folder_text if args.by == "project" else str
    rows = [[name(total.key), *_cells(total)] for total in summary.items]
    head = [args.by.upper(), "RUNS", "TIME", "TOKENS", "COST"]
    text = table([head, *rows, ["total", *_cells(summary.total)]])
    cli.terminal.result(summary, text if rows else "No runs.")
    return Exit.OK


def _cells(total: UsageTotal) -> list[str]:
    costs = (f"{round(cost, 4):.15g} {currency}".strip() for currency, cost in total.costs.items())
    known = {
        "seconds": total.seconds is not None and duration_text(total.seconds),
        "tokens": total.tokens is not None and str(total.tokens),
        "cost": " + ".join(costs),
    }
    cells = [str(total.runs)]
    for name, text in known.items():
        partial = name in total.incomplete
        cells.append(f"{'at least ' * partial}{text}" if text else "unknown" if partial else "none")
    return cells
