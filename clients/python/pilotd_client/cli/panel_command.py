"""`pilotctl panel`."""

import os
from urllib.parse import quote, urlencode, urlsplit

from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command


def register(commands: Subparsers) -> None:
    parser = add_command(commands, "panel", panel)
    parser.add_argument("id", nargs="?", metavar="ID", help="the run or plan to show")
    parser.add_argument("--print", action="store_true", help="print the URL, which holds the token")


async def panel(cli: Invocation) -> Exit:
    """Open the run panel in a browser."""
    fragment = {} if cli.address.url else {"workspace": os.getcwd()}
    async with cli.client() as client:
        if cli.args.id and cli.args.id.startswith("plan_"):
            fragment["plan"] = (await client.plan.get(cli.args.id)).id
        elif cli.args.id:
            fragment["run"] = (await client.run.get(cli.args.id)).id
    socket_url, token, _ = cli.address.resolve()
    parts = urlsplit(socket_url)
    page = f"{parts.scheme.replace('ws', 'http')}://{parts.netloc}{parts.path.rstrip('/')}/panel"
    settings = urlencode({"token": token, **fragment}, quote_via=quote, errors="replace")
    url = f"{page}#{settings}"
    if cli.args.print:
        cli.terminal.result({"url": url}, url)
        return Exit.OK
    from pilotd_client.cli.browser import open_privately

    if await open_privately(url, cli.address.folder):
        cli.terminal.result({"url": page}, f"Opened {page}")
    else:
        cli.terminal.note("No browser opened it. `pilotctl panel --print` gives the URL to open.")
        return Exit.FAILED
    return Exit.OK
