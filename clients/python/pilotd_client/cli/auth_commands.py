"""`pilotctl auth`."""

from contextlib import suppress

import anyio

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command
from pilotd_client.cli.paging import gather
from pilotd_client.cli.sign_in import carry_through, choose_method
from pilotd_client.cli.terminal import table
from pilotd_protocol import PendingKind, SignInStatus
from pilotd_protocol.decoding import BadInput


def register(commands: Subparsers) -> None:
    parser = add_command(commands, "auth", auth)
    parser.add_argument(
        "target", nargs="?", metavar="RUN|BACKEND", help="default: the run that has waited longest"
    )
    parser.add_argument("--method", help="without a terminal, a key or code is read from stdin")
    parser.add_argument("--file", action="append", default=[], help="a credentials file")
    parser.add_argument("--list", action="store_true", help="list the methods")
    parser.add_argument("--forget", action="store_true", help="delete the backend's stored keys")


async def auth(cli: Invocation) -> Exit:
    """Sign in to a backend. The runs that wait for it go on."""
    args, terminal = cli.args, cli.terminal
    async with cli.client() as client:
        if args.forget:
            if args.target is None:
                raise BadInput("Name the backend whose keys to delete.")
            terminal.result(await client.auth.forget(args.target), "Its keys are deleted.")
            return Exit.OK
        target = args.target or await _waiting_run(client)
        where = {"run_id" if target.startswith("run_") else "backend_id": target}
        page = await gather(client.auth.methods, None, **where)
        if not page.items:
            raise BadInput(
                "This agent declares no way to sign in. Set key_variables, credentials_file or "
                "login_command for its backend, or sign in by hand and `pilotctl connect` the run."
            )
        method = args.method or next(
            (m.id for m in page.items if args.file and m.kind == "file"), None
        )
        if args.list or not (method or terminal.interactive):
            rows = [[m.id, m.kind, m.label, m.description] for m in page.items]
            terminal.result(page, table([["METHOD", "KIND", "NAME", ""], *rows]))
            return Exit.OK if args.list else Exit.NEEDS_PERSON
        method = method or await choose_method(terminal, page.items)
        started = await client.auth.start(
            method_id=method, run_id=where.get("run_id"), backend_id=where.get("backend_id")
        )
        try:
            sign_in = await carry_through(client, terminal, started, args.file)
        except BaseException:
            with anyio.move_on_after(2, shield=True), suppress(RpcError):
                await client.auth.cancel(started.id)
            raise
    done = sign_in.status is SignInStatus.SUCCEEDED
    text = f"Signed in to {sign_in.backend}." if done else f"Not signed in. {sign_in.error or ''}"
    terminal.result(sign_in, text)
    return Exit.OK if done else Exit.FAILED


async def _waiting_run(client: AsyncClient) -> str:
    for pending in (await gather(client.inbox.list)).items:
        if pending.kind is PendingKind.AUTH and pending.run_id:
            return pending.run_id
    raise BadInput("No run waits for a sign-in. Name a backend.")
