"""`pilotctl token`."""

from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_group
from pilotd_client.cli.paging import gather
from pilotd_client.cli.terminal import table
from pilotd_client.cli.views import local_time


def register(commands: Subparsers) -> None:
    group = add_group(commands, "token", "Make, list and revoke named tokens", list_tokens)
    add_command(group, "list", list_tokens)
    add_command(group, "revoke", revoke).add_argument("name")
    parser = add_command(group, "create", create)
    parser.add_argument("name")
    parser.add_argument("--scopes", required=True, help="of read,run,approve,admin")


async def create(cli: Invocation) -> Exit:
    """Make a token, and print it. It cannot be shown again."""
    scopes = cli.args.scopes.replace(",", " ").split()
    async with cli.client() as client:
        token = await client.token.create(name=cli.args.name, scopes=scopes)
    cli.terminal.result(token, token.secret or "")
    return Exit.OK


async def list_tokens(cli: Invocation) -> Exit:
    """List the named tokens."""
    async with cli.client() as client:
        page = await gather(client.token.list)
    rows = [
        [t.name, ",".join(t.scopes), local_time(t.created_at), "revoked" if t.revoked_at else ""]
        for t in page.items
    ]
    cli.terminal.result(
        page, table([["NAME", "SCOPES", "CREATED", ""], *rows]) if rows else "None."
    )
    return Exit.OK


async def revoke(cli: Invocation) -> Exit:
    """End a token and its connections, and pause its schedules."""
    async with cli.client() as client:
        token = await client.token.revoke(name=cli.args.name)
    cli.terminal.result(token, f"{token.name} is revoked.")
    return Exit.OK
