"""The `pilotctl` command."""

import argparse
import difflib
import io
import os
import signal
import sys
from collections.abc import Collection

import anyio

from pilotd_client import ConnectionFailed, RpcError
from pilotd_client.cli import (
    auth_commands,
    change_commands,
    ci_command,
    completion,
    daemon_commands,
    panel_command,
    permission_commands,
    plan_commands,
    run_commands,
    schedule_commands,
    service_commands,
    skill_commands,
    token_commands,
    usage_command,
)
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import GLOBAL_DEFAULTS, Invocation, add_global_options
from pilotd_client.cli.terminal import Terminal
from pilotd_protocol import METHODS, ErrorKind, __version__
from pilotd_protocol.decoding import BadInput

_NOT_GOALS = ("status", "ls", "get", "help", "log", "logs", "stop", "start", "retry", "delete")
_OPTIONS = {"from_step:": "--from-step:", "option_id:": "--option:", "wait_limit:": "--wait-limit:"}
_BAD_INPUT = {
    ErrorKind.INVALID_PARAMS,
    ErrorKind.INVALID_PLAN,
    ErrorKind.NOT_FOUND,
    ErrorKind.METHOD_NOT_FOUND,
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(sys.argv[1:])
    cli = Invocation(args, Terminal(as_json=args.json))
    try:
        sys.exit(_run(cli))
    except BrokenPipeError:
        # Otherwise the interpreter reports it again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def parse(words: list[str]) -> argparse.Namespace:
    parser, plan_words = build_parser()
    completion.answer_the_shell(parser)
    given = vars(parser.parse_args(_with_new(words, plan_words)))
    return argparse.Namespace(**GLOBAL_DEFAULTS | given)


def build_parser() -> tuple[argparse.ArgumentParser, Collection[str]]:
    """Also returns the commands under `plan`."""
    parser = argparse.ArgumentParser(
        prog="pilotctl", description="Plan, approve and follow work on pilotd.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"pilotctl {__version__}")
    add_global_options(parser)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    plan = plan_commands.register(commands)
    run_commands.register(commands)
    change_commands.register(commands)
    ci_command.register(commands)
    usage_command.register(commands)
    panel_command.register(commands)
    skill_commands.register(commands)
    permission_commands.register(commands)
    auth_commands.register(commands)
    schedule_commands.register(commands)
    token_commands.register(commands)
    service_commands.register(commands)
    daemon_commands.register(commands)
    completion.register(commands)
    return parser, plan.choices


def _with_new(words: list[str], plan_commands: Collection[str]) -> list[str]:
    """`plan GOAL` is short for `plan new GOAL`."""
    common = argparse.ArgumentParser(prog="pilotctl", add_help=False, allow_abbrev=False)
    add_global_options(common)
    rest = common.parse_known_args(words)[1]
    if rest[:1] != ["plan"] or len(rest) < 2 or rest[1] in (*plan_commands, "-h", "--help"):
        return words
    # A mistyped command must not be sent to a model as a goal.
    if (
        rest[1].isalpha()
        and rest[1].isascii()
        and (
            rest[1] in _NOT_GOALS or difflib.get_close_matches(rest[1], plan_commands, cutoff=0.75)
        )
    ):
        return words
    at = next(
        n + 1
        for n, word in enumerate(words)
        if word == "plan" and words[n - 1 : n] not in (["--state-dir"], ["--url"])
    )
    return [*words[:at], "new", *words[at:]]


def _run(cli: Invocation) -> Exit:
    try:
        outcome: Exit = anyio.run(cli.args.command, cli)
        return outcome
    except (KeyboardInterrupt, EOFError):
        cli.terminal.note(f"\n{cli.farewell or ''}")
        return Exit.DETACHED
    except RpcError as error:
        code = Exit.BAD_INPUT if error.kind in _BAD_INPUT else Exit.REFUSED
        return _fail(cli, code, error.kind, _in_own_words(error.message, cli), error.data)
    except BadInput as error:
        return _fail(cli, Exit.BAD_INPUT, "bad_input", str(error), {})
    except ConnectionFailed as error:
        return _fail(cli, Exit.UNREACHABLE, "unreachable", str(error), {})


def _in_own_words(message: str, cli: Invocation) -> str:
    """The daemon begins some messages with the name of a method, or of a parameter."""
    first, space, rest = message.partition(" ")
    if cli.args.command.__name__ == "call":
        return message
    return ("This command" if first in METHODS else _OPTIONS.get(first, first)) + space + rest


def _fail(cli: Invocation, code: Exit, kind: str, message: str, data: dict[str, object]) -> Exit:
    cli.terminal.note(f"pilotctl: {message}")
    if cli.args.json:
        cli.terminal.data({"error": {**data, "kind": kind, "message": message}})
    return code
