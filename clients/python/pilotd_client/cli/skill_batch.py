"""`pilotctl skill run --each`: one run and one result for each file."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import msgspec

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation
from pilotd_client.cli.outages import OutageNews
from pilotd_client.cli.paging import file_pieces
from pilotd_client.cli.questions import ask_about_run
from pilotd_client.cli.terminal import one_line
from pilotd_client.tasks import task_group
from pilotd_protocol import PendingKind, Run, RunStatus, Skill
from pilotd_protocol.decoding import BadInput

_RECORDS = ".pilotd"
# `run.wait` does not return for an outage, which needs no person, so it is asked this often.
_SECONDS_BETWEEN_LOOKS = 1
_STYLES = {"completed": "green", "failed": "red", "waiting": "yellow"}


class _Record(msgspec.Struct):
    """Kept for each file, so that a later call takes up its run or leaves its result alone."""

    fingerprint: str
    run_id: str
    done: bool = False
    files: list[str] = []


class Batch:
    def __init__(
        self, cli: Invocation, client: AsyncClient, skill: Skill, params: dict[str, Any]
    ) -> None:
        self._cli = cli
        self._client = client
        self._params = params
        self._out = Path(cli.args.out).absolute()
        self._key = cli.args.key or _file_input(skill, params["input"])
        self._files = _matching(cli.args.each, self._out)
        # Runs in one workspace could overwrite each other's files before those are fetched.
        self._shared = params["workspace"] is not None
        self._outcomes: dict[str, dict[str, str | None]] = {}
        self._asking = anyio.Lock()
        self._outages = OutageNews()
        others = [
            _hash_of(value) for value in params["input"].values() if os.path.isfile(str(value))
        ]
        self._settings = json.dumps([skill.digest, self._key, params, others], sort_keys=True)
        self._bar = _Bar(len(self._files)) if cli.terminal.live else None

    async def run(self) -> Exit:
        self._cli.farewell = "Detached. The same command takes up what is left."
        waiting = iter(self._files.items())

        async def work() -> None:
            for name, path in waiting:
                await self._one(name, path)

        try:
            self._show_bar()
            async with task_group() as tasks:
                jobs = 1 if self._shared else self._cli.args.jobs
                for worker in [tasks.start_soon(work) for _ in range(jobs)]:
                    await worker.wait()
        finally:
            self._hide_bar()
        counts = Counter(outcome["status"] for outcome in self._outcomes.values())
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        self._cli.terminal.result(self._outcomes, f"{tally}. The results are in {self._out}.")
        return (
            Exit.FAILED if counts["failed"] else Exit.NEEDS_PERSON if counts["waiting"] else Exit.OK
        )

    async def _one(self, name: str, path: Path) -> None:
        result, failure = self._out / f"{name}.json", self._out / f"{name}.error.txt"
        reason: str | None = None
        try:
            status, reason = await self._process(name, path, result)
        except (RpcError, OSError) as error:
            if isinstance(error, ConnectionError):
                raise
            status, reason = "failed", str(error)
        with suppress(OSError):
            failure.unlink(missing_ok=True)
            if status == "failed":
                _write(failure, f"{reason}\n".encode())
                # A result for what the file used to hold must not pass for a current one.
                result.replace(self._out / f"{name}.json.old")
        self._outcomes[name] = {"status": status, "reason": reason}
        line = f"{status:<9} {name}" + (f": {reason}" if reason else "")
        await self._say(one_line(line), _STYLES.get(status, "dim"))

    async def _say(self, line: str, style: str) -> None:
        async with self._asking:
            self._hide_bar()
            self._cli.terminal.say(line, style)
            self._show_bar()

    async def _process(self, name: str, path: Path, result: Path) -> tuple[str, str | None]:
        fingerprint = hashlib.sha256(f"{self._settings}{_hash_of(path)}".encode()).hexdigest()
        kept, run = self._out / _RECORDS / f"{name}.json", None
        files = self._out / f"{name}.files"
        with suppress(OSError, msgspec.DecodeError, RpcError):
            record = msgspec.json.decode(kept.read_bytes(), type=_Record)
            if record.fingerprint == fingerprint:
                present = all((files / inside).exists() for inside in record.files)
                if record.done and present and result.exists():
                    return "unchanged", None
                if not (record.done and self._shared):
                    run = await self._client.run.get(record.run_id)
        if run is None or (run.final and not _delivers(run)):
            if self._shared and any(o["status"] == "waiting" for o in self._outcomes.values()):
                return "waiting", "An earlier file's run is still in the workspace."
            given = {**self._params["input"], self._key: str(path)}
            run = await self._client.run.start(**{**self._params, "input": given}, title=name)
            _write(kept, msgspec.json.encode(_Record(fingerprint, run.id)))
        run = await self._attend(run)
        if not run.final:
            return "waiting", f"{run.pending[0].message} (see `pilotctl inbox`)"
        if run.error or run.result_path is None:
            return "failed", f"{run.error.message if run.error else 'No result.'} ({run.id})"
        paths = {str(Path(a.path).relative_to(run.workspace)): a.path for a in run.artifacts}
        for inside, source in paths.items():
            await self._download(run, source, files / inside)
        await self._download(run, run.result_path, result)
        _write(
            kept, msgspec.json.encode(_Record(fingerprint, run.id, done=True, files=list(paths)))
        )
        return "completed", None

    async def _attend(self, run: Run) -> Run:
        """Returns when the run has ended, or needs a person who is not here."""
        client, terminal = self._client, self._cli.terminal
        while not (run := await self._wait(run.id)).final:
            pending = run.pending[0]
            if (
                pending.kind is PendingKind.RECONNECT
                and run.error is None
                and "connect" in run.actions
            ):
                await client.run.connect(run.id)
            elif terminal.interactive:
                async with self._asking:
                    self._hide_bar()
                    # An answer remembered for the workspace may have settled it meanwhile.
                    if pending in (await client.run.get(run.id)).pending:
                        terminal.say(one_line(f"{run.title}: {pending.message}"), "bold")
                        with suppress(RpcError):
                            await (await ask_about_run(client, terminal, pending))()
                    self._show_bar()
            elif self._cli.args.wait:
                await client.run.wait(run.id, until="final", timeout=5)
            else:
                break
        return run

    async def _wait(self, run_id: str) -> Run:
        while True:
            run = await self._client.run.wait(run_id, timeout=_SECONDS_BETWEEN_LOOKS)
            if news := self._outages.about(run):
                await self._say(news, "yellow")
            if run.final or run.pending:
                return run

    async def _download(self, run: Run, path: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.new")
        try:
            with draft.open("wb") as file:
                async for piece in file_pieces(self._client, run.id, path):
                    file.write(piece)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _show_bar(self) -> None:
        if self._bar:
            self._bar.show(len(self._outcomes))

    def _hide_bar(self) -> None:
        if self._bar:
            self._bar.hide()


class _Bar:
    def __init__(self, total: int) -> None:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

        self._progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task("", total=total)
        self.hide = self._progress.stop

    def show(self, done: int) -> None:
        self._progress.update(self._task, completed=done)
        self._progress.start()


def _delivers(run: Run) -> bool:
    """It has completed, and its files are still there."""
    paths = [run.result_path or "", *(artifact.path for artifact in run.artifacts)]
    return run.status is RunStatus.COMPLETED and all(map(os.path.isfile, paths))


def _hash_of(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file_input(skill: Skill, given: dict[str, Any]) -> str:
    schema = (skill.schemas or {}).get("input")
    if not skill.schemas:
        return "file"
    free = [
        key
        for key, spec in (schema or {}).get("properties", {}).items()
        if key not in given and isinstance(spec, dict) and spec.get("x-input-source") != "inline"
    ]
    required = [key for key in free if key in (schema or {}).get("required", ())]
    if len(required or free) != 1:
        raise BadInput(
            f"Say with --as which input takes each file. Free: {', '.join(free) or 'none'}."
        )
    return str((required or free)[0])


def _matching(patterns: list[str], out: Path) -> dict[str, Path]:
    """Each file under the name of its result: its path from where its pattern starts to vary."""
    files: dict[str, Path] = {}
    for pattern in map(os.path.expanduser, patterns):
        literal = os.path.isfile(pattern)
        fixed = pattern if literal else re.split(r"[*?[]", pattern)[0]
        base = Path(os.path.dirname(fixed)).absolute()
        for found in [pattern] if literal else sorted(glob.glob(pattern, recursive=True)):
            path = Path(found).absolute()
            beside = path.is_relative_to(out) and not base.is_relative_to(out)
            if path.is_file() and not beside and not _is_output(path, out):
                name = str(path.relative_to(base))
                if files.setdefault(name, path) != path:
                    raise BadInput(
                        f"{path} and {files[name]} would share a result. Use one pattern for both."
                    )
    if not files:
        raise BadInput(f"No file matches {' '.join(patterns)}.")
    return files


def _is_output(path: Path, out: Path) -> bool:
    inside = os.path.relpath(path, out)
    made = re.fullmatch(r"(.+?)\.(files)/.+", inside) or re.fullmatch(
        r"(.+)\.(json|json\.old|error\.txt)", inside
    )
    if made is None or not path.is_relative_to(out):
        return False
    failed = made[2] == "error.txt" and (out / made[1]).is_file()
    return failed or (out / _RECORDS / f"{made[1]}.json").exists()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
