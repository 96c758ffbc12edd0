"""`pilotctl permissions`."""

from typing import Literal

from pilotd_client.cli import views
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_group
from pilotd_client.cli.paging import gather


def register(commands: Subparsers) -> None:
    group = add_group(commands, "permissions", "List and answer permission requests", list_pending)
    add_command(group, "list", list_pending)
    for name, command in (("allow", allow), ("deny", deny)):
        parser = add_command(group, name, command)
        parser.add_argument("permission_id", metavar="ID")
        parser.add_argument("--option", metavar="OPTION", help="which, if the agent offers several")


async def list_pending(cli: Invocation) -> Exit:
    """List the requests that wait for an answer."""
    async with cli.client() as client:
        page = await gather(client.permission.list, status="pending")
    text = "\n\n".join(f"{request.id}\n{views.permission_text(request)}" for request in page.items)
    cli.terminal.result(page, text or "No request is waiting.")
    return Exit.OK


async def allow(cli: Invocation) -> Exit:
    """Allow a request."""
    return await _decide(cli, "allow")


async def deny(cli: Invocation) -> Exit:
    """Deny a request."""
    return await _decide(cli, "deny")


async def _decide(cli: Invocation, decision: Literal["allow", "deny"]) -> Exit:
    async with cli.client() as client:
        request = await client.permission.decide(
            cli.args.permission_id, decision=decision, option_id=cli.args.option
        )
    cli.terminal.result(request, f"{request.id} is {request.status}.")
    return Exit.OK
