"""`pilotctl service`."""

import getpass
import ipaddress
import os
import re
import sys
from pathlib import Path

from pilotd_client.address import Address
from pilotd_client.cli import units
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_group
from pilotd_protocol.decoding import BadInput


def register(commands: Subparsers) -> None:
    parser = add_command(
        add_group(commands, "service", "Run pilotd under systemd"), "install", install
    )
    parser.add_argument("--system", action="store_true", help="default: a unit of your own")
    parser.add_argument("--user", metavar="NAME", help="whom a system unit runs as (default: you)")
    parser.add_argument("--config", metavar="FILE")
    parser.add_argument(
        "--socket", nargs="?", const="127.0.0.1:7431", metavar="HOST:PORT", help="start on demand"
    )
    for option, metavar, meaning in (
        ("path", "DIR", "a folder for the PATH, ahead of this shell's"),
        ("writable", "DIR", "a folder that a system unit's runs may change"),
        ("credential", "NAME:FILE", "a secret for the config"),
    ):
        parser.add_argument(
            f"--{option}", action="append", default=[], metavar=metavar, help=meaning
        )
    parser.add_argument("--print", action="store_true", help="print the units, and write nothing")


async def install(cli: Invocation) -> Exit:
    """Write a unit with this installation's paths, and the PATH of this shell."""
    args = cli.args
    if (args.user or args.writable) and not args.system:
        raise BadInput("--user and --writable go with --system.")
    if args.socket and not _is_address(args.socket):
        raise BadInput("--socket takes an address and a port, such as 127.0.0.1:7431.")
    user = args.user or os.environ.get("SUDO_USER") or getpass.getuser()
    if args.system and (user == "root" or not re.fullmatch(r"[\w.-]+", user)):
        raise BadInput("Name an ordinary user with --user. As root the unit has no sandbox.")
    own = Address.of(None, None, args.state_dir)
    named = args.state_dir or os.environ.get("PILOTD_STATE_DIR") or not args.system
    config = args.config or os.environ.get("PILOTD_CONFIG") or (not args.system and _moved_config())
    wanted = units.Units(
        system=args.system,
        daemon=(sys.executable, "-P", "-m", "pilotd"),
        client=(sys.executable, "-P", "-m", "pilotd_client.cli"),
        state=str(own.folder) if named else None,
        config=_absolute(config) if config else None,
        path=_search_path(args.path),
        user=user,
        writable=list(map(_absolute, args.writable)),
        credentials=list(map(_credential, args.credential)),
        listen=args.socket or "",
    )
    texts = {"pilotd.service": wanted.service()}
    texts |= {"pilotd.socket": wanted.socket()} if args.socket else {}
    if args.print:
        cli.terminal.result(texts, "\n".join(f"# {name}\n{text}" for name, text in texts.items()))
        return Exit.OK
    folder = units.SYSTEM_FOLDER if args.system else units.user_folder()
    lines = [line for name, text in texts.items() for line in _write(folder / name, text)]
    systemctl = "sudo systemctl" if args.system else "systemctl --user"
    steps = ["pilotctl daemon stop"] if own.held() else []
    steps += [f"{systemctl} daemon-reload", f"{systemctl} enable --now {' '.join(reversed(texts))}"]
    if len(lines) > len(texts):  # A unit was replaced, and `enable --now` leaves a running one be.
        steps.append(f"{systemctl} restart pilotd")
    if args.system:
        is_me = user == (os.environ.get("SUDO_USER") or getpass.getuser())
        steps.append("pilotctl doctor" if is_me else "sudo pilotctl doctor")
    else:
        steps += [
            "loginctl enable-linger   # so that it runs while you are away",
            "pilotctl doctor",
        ]
    lines += ["Next:", *(f"  {step}" for step in steps)]
    cli.terminal.result({"units": [str(folder / name) for name in texts]}, "\n".join(lines))
    return Exit.OK


def _write(path: Path, text: str) -> list[str]:
    kept = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and (before := path.read_text(errors="replace")) != text:
            kept = [f"The one before is now {path.replace(path.with_name(f'{path.name}.old'))}."]
            gone = [line for line in before.splitlines() if line not in text.splitlines()]
            kept += [f"  It had: {line}" for line in gone if not line.startswith("#")]
        path.write_text(text)
    except OSError as error:
        hint = "Use sudo, or --print."
        raise BadInput(f"Cannot write {path}: {error.strerror}. {hint}") from None
    return [f"Wrote {path}.", *kept]


def _search_path(first: list[str]) -> str:
    """The whole of it: agents run the project's tools too, and are often scripts for Node."""
    folders = [*map(_absolute, first), *os.get_exec_path(), *units.USUAL_PATH.split(":")]
    return ":".join(dict.fromkeys(f for f in folders if os.path.isabs(f) and os.path.isdir(f)))


def _is_address(text: str) -> bool:
    host, _, port = text.rpartition(":")
    try:
        version = ipaddress.ip_address(host.strip("[]")).version
        return 0 < int(port) < 65536 and host.startswith("[") == (version == 6)
    except ValueError:
        return False


def _moved_config() -> str | None:
    """The service may not have this shell's XDG_CONFIG_HOME."""
    path = os.path.join(os.environ.get("XDG_CONFIG_HOME", ""), "pilotd/config.toml")
    return path if os.path.isabs(path) and os.path.exists(path) else None


def _credential(given: str) -> str:
    name, _, path = given.partition(":")
    if not (path and re.fullmatch(r"[\w.-]+", name)):
        raise BadInput(f'--credential: "{given}" is not NAME:FILE.')
    return f"{name}:{_absolute(path)}"


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
