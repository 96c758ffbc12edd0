"""`pilotctl panel`."""

import html
import os
import tempfile
import webbrowser
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_protocol.decoding import BadInput

REDIRECT_FILE = "open-panel.html"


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
    elif webbrowser.open(_redirect(cli.address.folder, url).as_uri()):
        cli.terminal.result({"url": page}, f"Opened {page}")
    else:
        cli.terminal.note("No browser was found. `pilotctl panel --print` gives the URL to open.")
        return Exit.FAILED
    return Exit.OK


def _redirect(folder: Path, url: str) -> Path:
    """Other users can read a command line, so the browser gets the token from a private file.

    It is in the state folder because the sandbox hides that from agents.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            refresh = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
            file.write(f"<!doctype html>{refresh}<title>pilotd</title>\n")
        return Path(file.name).replace(folder / REDIRECT_FILE)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Use --print.") from None
