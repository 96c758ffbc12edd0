"""Running a skill. The run's folder holds `skill/`, `python/`, `result.json`, and `files/` unless
the run was given a workspace."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import anyio.to_thread
import msgspec

from pilotd.backends.catalog import ResolvedProfile
from pilotd.errors import RunFailed
from pilotd.processes.view import View
from pilotd.runs.conversation import Conversation
from pilotd.runs.record import RunRecord
from pilotd.runs.structured import Contract
from pilotd.skills import importing, package, prompts
from pilotd.skills.folder import read_skill
from pilotd.skills.output import INPUTS, Outcome, Output
from pilotd.skills.package import Package
from pilotd.state_folder import write_private
from pilotd.text import ending
from pilotd_protocol import Artifact, FailureKind, Run
from pilotd_protocol.decoding import BadInput

INLINE_RESULT_BYTES = 256 * 1024


def stage(
    source: Package,
    folder: Path,
    setup: ResolvedProfile,
    values: dict[str, Any],
    workspace: str | None,
    *,
    inputs_from: View | None = None,
) -> str:
    """Check the inputs, and fill the run's folder. Returns the task for the agent. Blocks.

    The skill is copied, so that nothing which happens to it later changes the run. With
    `inputs_from`, files are named as in that view, and may be relative to the workspace.
    """
    base, view = workspace if inputs_from else None, inputs_from or View()
    files = source.check(values["input"], values["parameter"], base, setup.path_policy, view)
    needed = source.manifest.mcp.required_servers if source.manifest else []
    if missing := [name for name in needed if name not in setup.mcp_servers]:
        raise BadInput(f"The skill needs MCP servers that the profile lacks: {', '.join(missing)}.")
    name = source.entry.skill.name
    try:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        importing.copy_skill(source.entry.folder, folder / "skill" / name)
        if workspace is None:
            (folder / "files").mkdir()
            for number, (key, path) in enumerate(files.items()):
                target = folder / "files" / INPUTS / str(number) / os.path.basename(path)
                target.parent.mkdir(parents=True)
                files[key] = str(shutil.copyfile(path, target))
    except (OSError, BadInput) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise BadInput(f"Cannot set up the skill's run: {error}") from None
    values = {**values, "input": values["input"] | files}
    engine = setup.backend.known.preset
    return prompts.task(_staged(folder, name), values, engine, workspace or str(folder / "files"))


class SkillWork:
    @classmethod
    async def of(cls, conversation: Conversation) -> "SkillWork":
        try:
            return await anyio.to_thread.run_sync(
                cls, conversation.record, conversation.folder, conversation.view
            )
        except BadInput as error:
            message = f"The run's copy of its skill is damaged: {error}"
            raise RunFailed(FailureKind.START_FAILED, message, "Run the skill again.") from None

    def __init__(self, record: RunRecord, folder: Path, view: View) -> None:
        run = record.run
        assert run.skill is not None
        self._record = record
        self._folder = folder
        self._package = _staged(folder, run.skill)
        self.contract = _contract(self._package, run, folder, view)

    async def provide_dependencies(self, conversation: Conversation) -> None:
        wanted, environment = self._package.dependencies, self._folder / "python"
        if not wanted:
            return
        conversation.use_python(environment)
        self._record.update(dependencies=wanted)
        if self._record.run.turns:
            return
        search = os.pathsep.join([os.environ.get("PATH", ""), os.path.dirname(sys.executable)])
        uv = shutil.which("uv", path=search)
        cause = "uv is not on the daemon's PATH."
        if uv is not None:
            # Away from the workspace, whose own uv settings are not the skill's.
            base = [uv, "--quiet", "--directory", str(self._folder)]
            create = [*base, "venv", "--allow-existing", "--python", sys.executable, "python"]
            install = [*base, "pip", "install", "--python", "python/bin/python", *wanted]
            line = f"{shlex.join(create)} && {shlex.join(install)}"
            done = await conversation.command(line, "dependencies", installing=True)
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
        await keep_result(self._record, self._folder, outcome.result, outcome.artifacts)


async def keep_result(record: RunRecord, folder: Path, result: Any, files: list[Artifact]) -> None:
    path, encoded = folder / "result.json", msgspec.json.encode(result)
    await anyio.to_thread.run_sync(write_private, path, encoded)
    inline = result if len(encoded) <= INLINE_RESULT_BYTES else None
    record.update(result=inline, result_path=str(path), artifacts=files)


def _contract(skill: Package, run: Run, folder: Path, view: View) -> Contract[Outcome]:
    # File times are coarser than the clock.
    since, workspace = run.created_at.timestamp() - 0.05, Path(run.workspace)
    alone = workspace.resolve() == (folder / "files").resolve()
    output = Output(skill, workspace, run.interactive, since, alone, view)
    return Contract(
        output.form,
        output.parse,
        fallback=output.fallback,
        whole=output.whole,
        status=lambda outcome: "valid" if outcome.question is None else "pending",
    )


def _staged(folder: Path, name: str) -> Package:
    return package.load(read_skill(folder / "skill" / name, "library"))
