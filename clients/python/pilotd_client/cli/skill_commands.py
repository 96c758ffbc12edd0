"""`pilotctl skill`."""

import argparse
import json
import os
from contextlib import suppress
from typing import Any

from pilotd_client.cli.editor import edit_text
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import (
    Invocation,
    Subparsers,
    add_command,
    add_group,
    add_profile,
    add_wait,
)
from pilotd_client.cli.run_commands import follow
from pilotd_client.cli.skill_batch import Batch
from pilotd_client.cli.terminal import one_line, table
from pilotd_protocol import Skill, SkillPage
from pilotd_protocol.decoding import BadInput, decode_json, decode_text

_SCOPES = ("library", "learned", "server")


def register(commands: Subparsers) -> None:
    group = add_group(commands, "skill", "Run, list, edit and import skills")
    named = {
        c.__name__: add_command(group, c.__name__, c)
        for c in (show, edit, confirm, restore, delete)
    }
    for parser in named.values():
        parser.add_argument("name")
    for parser in (add_command(group, "list", list_skills), *named.values()):
        parser.add_argument(
            "-C", "--workspace", metavar="DIR", default=".", help="default: this folder"
        )
        reads = parser.get_default("command") in (list_skills, show)
        parser.add_argument("--scope", choices=_SCOPES if reads else _SCOPES[:2])
        if reads:
            parser.add_argument("--profile", help="whose Skill-Runner to ask")
    importing = add_command(group, "import", import_skills)
    importing.add_argument("path", help="a skill, or a folder or zip with skills at any depth")
    importing.add_argument(
        "--replace", action="store_true", help="overwrite skills of the same name"
    )
    _add_run_options(add_command(group, "run", run))


def add_skill_values(parser: argparse.ArgumentParser) -> None:
    for option, meaning in (
        ("input", "an input"),
        ("file", "a file input"),
        ("param", "a parameter"),
    ):
        parser.add_argument(
            f"--{option}", action="append", default=[], metavar="KEY=VALUE", help=meaning
        )


def skill_values(args: argparse.Namespace, skill: Skill) -> dict[str, Any]:
    schemas = skill.schemas or {}
    files = {key: os.path.abspath(os.path.expanduser(path)) for key, path in _pairs(args.file)}
    return {
        "input": _typed(args.input, schemas.get("input", {})) | files,
        "parameters": _typed(args.param, schemas.get("parameter", {})),
    }


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name")
    add_skill_values(parser)
    add_profile(parser)
    parser.add_argument("--scope", choices=_SCOPES, help="default: the first that has the skill")
    parser.add_argument(
        "-C", "--workspace", metavar="DIR", help="default: a folder of the run's own"
    )
    parser.add_argument(
        "-i", "--interactive", action="store_true", help="let the skill ask questions"
    )
    parser.add_argument(
        "--each", nargs="+", action="extend", metavar="GLOB", help="run once for each file"
    )
    parser.add_argument("--as", dest="key", metavar="KEY", help="the input that takes each file")
    parser.add_argument("--out", metavar="DIR", help="where the results of --each go")
    parser.add_argument(
        "--jobs", type=int, default=4, metavar="N", help="files at once (default 4)"
    )
    add_wait(parser)


async def list_skills(cli: Invocation) -> Exit:
    """List the library, and what was learned in this folder."""
    scope = cli.args.scope or ("server" if cli.args.profile else None)
    where = {"workspace": cli.args.workspace, "scope": scope, "profile": cli.args.profile}
    async with cli.client() as client:
        page = await client.skill.list(limit=10_000, **where)
    cli.terminal.result(page, _page_text(page))
    return Exit.OK


async def show(cli: Invocation) -> Exit:
    """Print a skill."""
    async with cli.client() as client:
        skill = await client.skill.get(**_ref(cli), profile=cli.args.profile)
    text = skill.text or json.dumps(skill.schemas, indent=2)
    cli.terminal.result(skill, f"{skill.path}\n\n{text}".rstrip("\n"))
    return Exit.OK


async def edit(cli: Invocation) -> Exit:
    """Correct a skill in $EDITOR."""
    if not cli.terminal.interactive:
        raise BadInput("There is no terminal for an editor. Change the skill's file instead.")
    async with cli.client() as client:
        skill = await client.skill.get(**_ref(cli))
        ref = {**_ref(cli), "scope": skill.scope, "version": skill.version}
        saved = await edit_text(
            cli.terminal,
            f"{skill.name}.md",
            skill.text or "",
            lambda content: client.skill.save(**ref, text=decode_text(content)),
        )
    return _report(cli, saved or skill, "saved" if saved else "unchanged")


async def confirm(cli: Invocation) -> Exit:
    """Mark an unverified skill as good, so that agents are offered it."""
    async with cli.client() as client:
        version = (await client.skill.get(**_ref(cli))).version
        return _report(
            cli, await client.skill.save(**_ref(cli), version=version, verified=True), "confirmed"
        )


async def restore(cli: Invocation) -> Exit:
    """Bring back the version that the last save, import or deletion replaced."""
    async with cli.client() as client:
        return _report(cli, await client.skill.restore(**_ref(cli)), "restored")


async def delete(cli: Invocation) -> Exit:
    """Delete a skill."""
    async with cli.client() as client:
        cli.terminal.result(await client.skill.delete(**_ref(cli)), f"{cli.args.name} is deleted.")
    return Exit.OK


async def import_skills(cli: Invocation) -> Exit:
    """Copy skills into the library."""
    async with cli.client() as client:
        page = await client.skill.import_(path=cli.args.path, replace=cli.args.replace)
    cli.terminal.result(page, _page_text(page))
    return Exit.FAILED if page.problems else Exit.OK


async def run(cli: Invocation) -> Exit:
    """Run a skill, once or for each of many files."""
    args = cli.args
    if bool(args.each) != bool(args.out) or args.jobs < 1:
        raise BadInput("--each and --out go together, and --jobs is at least 1.")
    async with cli.client() as client:
        skill = await client.skill.get(**_ref(cli), profile=args.profile)
        params = {
            "skill": skill.name,
            "scope": args.scope,
            "profile": args.profile,
            "workspace": args.workspace,
            "interactive": args.interactive,
            **skill_values(args, skill),
        }
        if args.each:
            return await Batch(cli, client, skill, params).run()
        return await follow(cli, client, await client.run.start(**params))


def _ref(cli: Invocation) -> dict[str, Any]:
    return {"name": cli.args.name, "workspace": cli.args.workspace, "scope": cli.args.scope}


def _pairs(arguments: list[str]) -> list[tuple[str, str]]:
    if wrong := next((argument for argument in arguments if "=" not in argument), None):
        raise BadInput(f'"{wrong}" is not KEY=VALUE.')
    return [argument.partition("=")[::2] for argument in arguments]


def _typed(arguments: list[str], schema: dict[str, Any]) -> dict[str, Any]:
    """A value is text, unless the schema gives its key another type."""
    values: dict[str, Any] = dict(_pairs(arguments))
    for key, spec in schema.get("properties", {}).items():
        if key in values and not _takes_text(spec, values[key]):
            with suppress(BadInput):
                values[key] = decode_json(values[key])
    return values


def _takes_text(spec: Any, text: str) -> bool:
    if not isinstance(spec, dict):
        return True
    if "enum" in spec:
        return text in spec["enum"]
    if branches := spec.get("anyOf") or spec.get("oneOf"):
        return any(_takes_text(branch, text) for branch in branches)
    return "string" in spec.get("type", "string")


def _page_text(page: SkillPage) -> str:
    rows = [
        [
            s.name,
            s.scope + ("" if s.verified else ", unverified"),
            " ".join(s.description.split())[:70],
        ]
        for s in page.items
    ]
    lines = [table([["NAME", "SCOPE", "DESCRIPTION"], *rows]) if rows else "No skills."]
    lines += [
        one_line(f"warning: {s.name}: {warning}") for s in page.items for warning in s.warnings
    ]
    return "\n".join([*lines, *(one_line(f"problem: {p.path}: {p.reason}") for p in page.problems)])


def _report(cli: Invocation, skill: Skill, outcome: str) -> Exit:
    cli.terminal.result(skill, f"{skill.name} is {outcome}: {skill.path}")
    return Exit.OK
