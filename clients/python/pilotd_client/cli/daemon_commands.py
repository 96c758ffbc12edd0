"""`pilotctl daemon`, `backends`, `profiles` and `call`."""

import sys

import msgspec

from pilotd_client.address import Address
from pilotd_client.cli import local_daemon
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_group, pairs
from pilotd_client.cli.paging import gather
from pilotd_client.cli.run_views import backend_text
from pilotd_client.cli.terminal import indented, one_line, table
from pilotd_protocol.decoding import BadInput, decode_json, decode_text

_NO_AGENT = "None: no agent is on the daemon's PATH or in its config."


def register(commands: Subparsers) -> None:
    group = add_group(commands, "profiles", "List and save profiles", profiles)
    parser = add_command(group, "save", save)
    parser.add_argument("name")
    parser.add_argument("--backend")
    parser.add_argument("--autonomy")
    parser.add_argument(
        "--set", action="append", metavar="OPTION=VALUE", help="the agent's options"
    )
    parser.add_argument("--skills", nargs="*", metavar="NAME", help="the library skills to offer")
    parser.add_argument("--fallback", nargs="*", metavar="NAME", help="profiles that may take over")
    parser.add_argument("--memory-limit", metavar="SIZE", help="for each run, such as 2G")
    parser.add_argument("--process-limit", type=int, metavar="N", help="threads count too")
    parser.add_argument("--pool", metavar="NAME", help="where its runs work")
    group = add_group(commands, "backends", "List, try and let go of agents", backends)
    add_command(group, "list", backends)
    for command in (connect, disconnect, engines):
        add_command(group, command.__name__, command).add_argument("name", metavar="NAME")
    group = add_group(commands, "daemon", "Start, stop and inspect the daemon", status)
    named = {
        c.__name__: add_command(group, c.__name__, c)
        for c in (status, start, stop, reload, backup, restore, prune)
    }
    named["stop"].add_argument("--now", action="store_true", help="give steps no time to finish")
    named["backup"].add_argument("path", metavar="DIR", help="a folder to create")
    named["restore"].add_argument("path", metavar="DIR", help="a backup")
    named["prune"].add_argument("--days", type=float, help="default: retention_days of the config")
    add_command(group, "test-notification", test_notification).add_argument("name")
    add_command(commands, "doctor", doctor)
    parser = add_command(commands, "call", call)
    parser.add_argument("method", metavar="METHOD")
    parser.add_argument("params", metavar="JSON", nargs="?", default="{}", help="- reads stdin")


async def status(cli: Invocation) -> Exit:
    """Show the daemon's status. This never starts one."""
    async with cli.client(start=False) as client:
        state = await client.daemon.status()
    fields = msgspec.to_builtins(state).items()
    cli.terminal.result(state, table([[key, str(v)] for key, v in fields if v is not None]))
    return Exit.OK


async def start(cli: Invocation) -> Exit:
    """Start the local daemon in the background, unless it is running."""
    endpoint = await local_daemon.ensure_running(_local(cli), cli.terminal)
    cli.terminal.result(endpoint, f"pilotd is listening on {endpoint.url}.")
    return Exit.OK


async def stop(cli: Invocation) -> Exit:
    """Stop the local daemon. Steps get shutdown_grace to finish."""
    address = _local(cli)
    pid = (
        (await local_daemon.stop(address, cli.terminal, now=cli.args.now)).pid
        if address.held()
        else None
    )
    cli.terminal.result({"pid": pid}, f"Stopped pilotd (pid {pid})." if pid else "None is running.")
    return Exit.OK


async def reload(cli: Invocation) -> Exit:
    """Apply the config file, without touching live runs."""
    async with cli.client(start=False) as client:
        done = await client.daemon.reload()
    rest = f" These need a restart: {', '.join(done.needs_restart)}." if done.needs_restart else ""
    cli.terminal.result(done, f"The config is in force.{rest}")
    return Exit.OK


async def backup(cli: Invocation) -> Exit:
    """Copy the state folder, without tokens or keys, while work goes on."""
    async with cli.client() as client:
        made = await client.daemon.backup(path=cli.args.path)
    left_out = (f"\nLeft out, as it cannot be read: {one_line(path)}" for path in made.unreadable)
    cli.terminal.result(made, f"Wrote {made.path} ({made.bytes / 1e6:.1f} MB).{''.join(left_out)}")
    return Exit.OK


async def restore(cli: Invocation) -> Exit:
    """Put a backup in the state folder of a daemon that is stopped. What was there is kept."""
    address = _local(cli)
    own = Address.of(None, None, cli.args.state_dir).folder
    if own != address.folder and own.exists():
        raise BadInput(f"Say which daemon is meant: --state-dir {own} or {address.folder}.")
    replaced = await local_daemon.restore(address, cli.args.path)
    kept = (
        f" What was there is now in {replaced}; delete that when all is well." if replaced else ""
    )
    result = {"state_dir": str(address.folder), "replaced": replaced}
    cli.terminal.result(result, f"Restored into {address.folder}.{kept}")
    return Exit.OK


async def prune(cli: Invocation) -> Exit:
    """Delete old runs and plans now. Unapplied changes and skills stay."""
    async with cli.client() as client:
        pruned = await client.daemon.prune(days=cli.args.days)
    cli.terminal.result(pruned, f"Deleted {pruned.runs} runs and {pruned.plans} plans.")
    return Exit.OK


async def test_notification(cli: Invocation) -> Exit:
    """Send a trial notice to one of the config's notifications."""
    async with cli.client() as client:
        cli.terminal.result(await client.notification.test(name=cli.args.name), "Delivered.")
    return Exit.OK


async def doctor(cli: Invocation) -> Exit:
    """Have the daemon start each backend in its own environment, and say what is wrong."""
    async with cli.client() as client:
        diagnosis = await client.daemon.doctor()
    for check in () if cli.terminal.as_json else diagnosis.checks:
        style = {"ok": "green", "warning": "yellow"}.get(check.status, "red")
        cli.terminal.say(f"{check.status:<8}", style, end="")
        cli.terminal.say(indented(f"{one_line(check.name)}: ", check.message, 0))
        if check.hint:
            cli.terminal.say(indented("hint: ", check.hint, 8))
    if cli.terminal.as_json:
        cli.terminal.data(diagnosis)
    return Exit.FAILED if any(check.status == "error" for check in diagnosis.checks) else Exit.OK


async def backends(cli: Invocation) -> Exit:
    """List the backends, with what their agents have shown."""
    async with cli.client() as client:
        page = await gather(client.backend.list)
    cli.terminal.result(page, "\n".join(map(backend_text, page.items)) or _NO_AGENT)
    return Exit.OK


async def connect(cli: Invocation) -> Exit:
    """Start a backend's agent once, to see that it works and what it offers."""
    async with cli.client() as client:
        backend = await client.backend.connect(cli.args.name)
    cli.terminal.result(backend, backend_text(backend))
    return Exit.FAILED if backend.error else Exit.OK


async def disconnect(cli: Invocation) -> Exit:
    """Disconnect a backend's chats."""
    async with cli.client() as client:
        backend = await client.backend.disconnect(cli.args.name)
    cli.terminal.result(backend, backend_text(backend))
    return Exit.OK


async def engines(cli: Invocation) -> Exit:
    """List a Skill-Runner's engines and models."""
    async with cli.client() as client:
        page = await gather(client.backend.engines, backend_id=cli.args.name)
    rows = [
        [e.id, e.version or "not installed", ", ".join(model.id for model in e.models)]
        for e in page.items
    ]
    cli.terminal.result(page, table([["ENGINE", "VERSION", "MODELS"], *rows]))
    return Exit.OK


async def profiles(cli: Invocation) -> Exit:
    """List the profiles that plans can use."""
    async with cli.client() as client:
        page = await gather(client.profile.list)
    rows = [[p.id, p.backend, p.autonomy, "default" if p.default else ""] for p in page.items]
    text = table([["PROFILE", "BACKEND", "AUTONOMY", ""], *rows])
    cli.terminal.result(page, text if rows else _NO_AGENT)
    return Exit.OK


async def save(cli: Invocation) -> Exit:
    """Create or change a profile. `call profile.save` takes every key."""
    args = cli.args
    async with cli.client() as client:
        profile = await client.profile.save(
            name=args.name,
            backend=args.backend,
            autonomy=args.autonomy,
            skills=args.skills,
            fallback=args.fallback,
            memory_limit=args.memory_limit,
            process_limit=args.process_limit,
            pool=args.pool,
            options=dict(pairs(args.set, "--set takes OPTION=VALUE.")) or None,
        )
    cli.terminal.result(profile, f"{profile.name} is saved.")
    return Exit.OK


async def call(cli: Invocation) -> Exit:
    """Call any method of the API, and print its result as JSON."""
    text = decode_text(sys.stdin.buffer.read()) if cli.args.params == "-" else cli.args.params
    try:
        params = decode_json(text)
    except BadInput as error:
        raise BadInput(f"The parameters are not JSON: {error}.") from None
    if not isinstance(params, dict):
        raise BadInput("The parameters must be a JSON object, such as '{\"limit\": 5}'.")
    async with cli.client() as client:
        cli.terminal.data(await client.call(cli.args.method, params))
    return Exit.OK


def _local(cli: Invocation) -> Address:
    if cli.address.url is not None:
        raise BadInput("Only a local daemon can be started, stopped or restored. Unset PILOTD_URL.")
    return cli.address
