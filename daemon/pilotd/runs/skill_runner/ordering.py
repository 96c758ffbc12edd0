"""From what was asked for to an order for the server, checked and with its archives packed."""

import shutil
from dataclasses import replace
from pathlib import Path

import anyio.to_thread

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.jobs import JobOrder, Refused
from pilotd.path_policy import PathPolicy
from pilotd.runs.skill_runner import files
from pilotd.runs.skill_runner.state import JobRequest
from pilotd.skills.package import Arguments, Manifest, Package, Signature
from pilotd.skills.service import Skills
from pilotd_protocol import ErrorKind, RpcError
from pilotd_protocol.decoding import BadInput, suggestion


async def prepare(
    task: JobRequest, profile: ResolvedProfile, skills: Skills, folder: Path
) -> JobOrder:
    """Raises BadInput, RpcError, or NoAnswer if the skill is the server's."""
    signature: Signature
    if task.scope == "server" or (task.scope is None and not skills.has(task.skill, task.project)):
        signature = await _installed(task.skill, profile)
    else:
        signature = await anyio.to_thread.run_sync(
            skills.package, task.skill, task.project, task.scope
        )
    if task.interactive and signature.manifest and "interactive" not in signature.modes:
        raise BadInput(f'interactive: the skill "{task.skill}" has no such mode.')
    packed = await anyio.to_thread.run_sync(_pack, task, signature, folder, profile.path_policy)
    return JobOrder(
        installed=None if isinstance(signature, Package) else task.skill,
        input=packed.input,
        parameters=packed.parameters,
        interactive=task.interactive or "auto" not in signature.modes,
        model=profile.settings["model"],
        effort=profile.settings["effort"],
        seconds=profile.limits.run_timeout,
    )


async def _installed(name: str, profile: ResolvedProfile) -> Signature:
    server = profile.backend.require_server()
    try:
        skill = await server.skill(name)
    except Refused as error:
        known = await profile.backend.ask(lambda server: server.skills()) if error.unknown else []
        hint = suggestion(name, (skill.name for skill in known)) if error.unknown else error
        message = f'Neither the daemon nor "{profile.backend.name}" has the skill "{name[:100]}".'
        raise RpcError(ErrorKind.NOT_FOUND, f"{message} {hint}") from None
    if skill.warnings:
        raise BadInput(f'skill "{name}": {skill.warnings[0]}')
    manifest = Manifest(
        name, [mode for mode in ("auto", "interactive") if mode in (skill.modes or ())]
    )
    return Signature(manifest=manifest, schemas=skill.schemas or {})


def _pack(
    task: JobRequest, signature: Signature, folder: Path, path_policy: PathPolicy
) -> Arguments:
    """The arguments, in which each file input is its path in the archive."""
    checked = signature.check(task.input, task.parameters, task.base, path_policy)
    paths = dict(checked.files)
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        (folder / "files").mkdir(parents=True, exist_ok=True)
        if isinstance(signature, Package):
            paths |= {k: str(signature.entry.folder / v) for k, v in checked.own_files.items()}
            inputs = {key: key in paths for key in task.input}
            files.pack_skill(folder, signature, inputs, list(task.parameters))
        return replace(checked, input=checked.input | files.pack_inputs(folder, paths))
    except (OSError, BadInput) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise BadInput(f"Cannot set up the skill's run: {error}") from None
