"""Running a skill. The run's folder holds `skill/`, `python/`, `result.json`, and `files/` unless
the run was given a workspace."""

import os
import shlex
import shutil
from pathlib import Path, PurePath

import anyio.to_thread

from pilotd.errors import RunFailed
from pilotd.processes.view import is_within
from pilotd.runs.answers import MAX_REPAIRS, Contract
from pilotd.runs.record import RunRecord
from pilotd.runs.shell import Shell
from pilotd.runs.spec import RunSpec, SkillCall
from pilotd.runs.workplace import Workplace
from pilotd.skills import importing, package, prompts
from pilotd.skills.folder import read_skill
from pilotd.skills.output import INPUTS, Outcome, Output
from pilotd.skills.package import Package
from pilotd.text import ending
from pilotd_protocol import FailureKind, ItemKind, Run
from pilotd_protocol.decoding import BadInput

_SKIPPED_SHOWN = 20


def stage(source: Package, call: SkillCall, spec: RunSpec, place: Workplace) -> str:
    """Check the inputs, and fill the run's folder. Returns the task for the agent. Blocks.

    The skill is copied, so that nothing which happens to it later changes the run.
    """
    profile, folder = spec.required_profile, place.own_folder
    # Only a step may name its files relative to the workspace.
    base = None if spec.standalone else place.folder
    checked = source.check(call.input, call.parameters, base, profile.path_policy, place.paths)
    files = dict(checked.files)
    needed = source.manifest.mcp.required_servers if source.manifest else []
    if missing := [name for name in needed if name not in profile.mcp_servers]:
        raise BadInput(f"The skill needs MCP servers that the profile lacks: {', '.join(missing)}.")
    name = source.entry.skill.name
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        importing.copy_skill(source.entry.folder, folder / "skill" / name)
        if spec.workspace is None:
            (folder / "files").mkdir()
        for number, (key, path) in enumerate(files.items()):
            # A node has only the copy, and the run's own folder.
            stays_here = place.on_pool and not (spec.copy and is_within(path, spec.copy.tree))
            if spec.workspace is None or stays_here:
                target = folder / "files" / INPUTS / str(number) / os.path.basename(path)
                target.parent.mkdir(parents=True)
                files[key] = str(shutil.copyfile(path, target))
            else:
                place.inputs.append(path)
    except (OSError, BadInput) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise BadInput(f"Cannot set up the skill's run: {error}") from None
    files |= {key: str(folder / "skill" / name / path) for key, path in checked.own_files.items()}
    values = {"input": checked.input | files, "parameter": checked.parameters}
    return prompts.task(_staged(folder, name), values, profile.backend.known.preset, place.folder)


class SkillRun:
    """A skill that has been staged for a run."""

    @classmethod
    async def load(cls, record: RunRecord, place: Workplace) -> "SkillRun":
        try:
            return await anyio.to_thread.run_sync(cls, record, place)
        except BadInput as error:
            message = f"The run's copy of its skill is damaged: {error}"
            raise RunFailed(FailureKind.START_FAILED, message, "Run the skill again.") from None

    def __init__(self, record: RunRecord, place: Workplace) -> None:
        assert record.run.skill is not None
        self._record = record
        self._place = place
        self._folder = place.own_folder
        self._package = _staged(self._folder, record.run.skill)

    @property
    def contract(self) -> Contract[Outcome]:
        return _contract(self._package, self._record.run, self._place)

    async def provide_dependencies(self, shell: Shell) -> None:
        if not (wanted := self._package.dependencies):
            return
        await self._place.enter()
        placement = self._place.placement
        folder = placement.path_of(str(self._folder))
        earlier, self._place.python = self._place.python, f"{folder}/python"
        self._record.update(dependencies=wanted)
        # A new worker has none of them.
        if self._record.run.turns and (earlier == self._place.python or not self._place.on_pool):
            return
        search = os.pathsep.join([placement.search_path, os.path.dirname(placement.python)])
        uv = await placement.find_program("uv", search)
        cause = f"uv is not on PATH ({placement.search_path})."
        if uv is not None:
            # Away from the workspace, whose own uv settings are not the skill's.
            base = [uv, "--quiet", "--directory", folder]
            create = [*base, "venv", "--allow-existing", "--python", placement.python, "python"]
            install = [*base, "pip", "install", "--python", "python/bin/python", *wanted]
            line = f"{shlex.join(create)} && {shlex.join(install)}"
            done = await shell.run(line, "dependencies", installing=True)
            if done.code == 0:
                return
            cause = ending(done.output.text, 1000)
        raise RunFailed(
            FailureKind.DEPENDENCIES_FAILED,
            f"The skill needs {', '.join(wanted)}, which could not be installed: {cause}",
            "Install uv, and check that the packages exist and their index can be reached.",
        )

    async def keep(self, outcome: Outcome) -> None:
        if outcome.result is None:
            self._record.update(question=outcome.question)
            return
        for absent in outcome.skipped[:_SKIPPED_SHOWN]:
            self._record.transcript.add(ItemKind.STATUS, f"{absent} It is optional, and skipped.")
        await self._record.keep_result(self._folder, outcome.result, outcome.artifacts)


def _contract(skill: Package, run: Run, place: Workplace) -> Contract[Outcome]:
    alone = run.workspace == str(place.own_folder / "files")

    def out_of_repairs() -> bool:
        return run.validation is not None and run.validation.repairs == MAX_REPAIRS

    folder = PurePath(place.folder)
    output = Output(skill, folder, run.interactive, place.since, alone, place.paths, out_of_repairs)
    return Contract(
        output.form,
        output.parse,
        fallback=output.fallback,
        whole=output.whole,
        status=lambda outcome: "valid" if outcome.question is None else "pending",
    )


def _staged(folder: Path, name: str) -> Package:
    return package.load(read_skill(folder / "skill" / name, "library"))
