"""The library and each project's learned skills, as people and runs use them."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import anyio
import anyio.from_thread
import anyio.to_thread

from pilotd.config import ProfileConfig
from pilotd.logs import log
from pilotd.masking import known_secrets
from pilotd.skills import document, importing, package
from pilotd.skills.document import Document
from pilotd.skills.earlier import EarlierFolders
from pilotd.skills.folder import MAX_FILE_BYTES, Entry, SkillFolder, problem, version_of
from pilotd.skills.package import Package
from pilotd.skills.secrets import find_secret
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries
from pilotd_protocol import ErrorKind, RpcError, Run, Skill, SkillPage, SkillSave
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput, decode_text, suggestion

MAX_LEARNED_CHARS = 16_000
# Only in the daemon's own form, as an agent copies it from a skill that it updates.
_PROVENANCE = re.compile(
    r"^#+ Provenance[ \t]*(?:\s*\n- (?:Agent|Model|Run|Saved):.*)+", re.IGNORECASE | re.MULTILINE
)


class Skills:
    def __init__(
        self,
        state: Path,
        journal: Journal,
        queries: Queries,
    ) -> None:
        self.library = SkillFolder(state, "skills", "library")
        self._earlier = EarlierFolders(self.library)
        self._learned_folder = ""
        self._secrets: dict[str, str] = {}
        self._journal = journal
        self._queries = queries
        self._changing = anyio.Lock()

    def configure(self, learned_folder: str, secrets: Mapping[str, str]) -> None:
        """No learned skill may hold one of the `secrets`."""
        self._learned_folder, self._secrets = learned_folder, dict(secrets)

    def learned(self, workspace: str) -> SkillFolder:
        return SkillFolder(Path(workspace), self._learned_folder, "learned")

    def on_offer(self, rules: ProfileConfig, workspace: str | None) -> list[Path]:
        """The folders that hold the skills which a profile may load."""
        in_library = [self.library.path / name for name in rules.skills]
        learned = [self.learned(workspace).path] if workspace else []
        return [*in_library, *learned] if rules.load_skills else []

    def folders(self, workspace: str | None, scope: str | None) -> list[SkillFolder]:
        if scope == "learned" and workspace is None:
            raise BadInput("workspace: learned skills belong to one.")
        both = [*([self.learned(workspace)] if workspace else []), self.library]
        return [folder for folder in both if scope in (None, folder.scope)]

    def folder_holding(
        self, name: str, workspace: str | None, scope: str | None = None
    ) -> SkillFolder:
        folders = self.folders(workspace, scope)
        if found := next((folder for folder in folders if folder.has(name)), None):
            return found
        known = (entry.skill.name for folder in folders for entry in folder.scan()[0])
        raise RpcError(
            ErrorKind.NOT_FOUND, f'No skill is named "{name[:100]}". {suggestion(name, known)}'
        )

    def has(self, name: str, workspace: str | None) -> bool:
        return any(folder.has(name) for folder in self.folders(workspace, None))

    def package(self, name: str, workspace: str | None, scope: str | None = None) -> Package:
        """Blocks."""
        folder = self.folder_holding(name, workspace, scope)
        try:
            return package.load(folder.read(name))
        except BadInput as error:
            # With its version, a file that cannot be read can still be saved over.
            version = version_of(folder.content(name) or b"")
            message = f"{folder.path / name}: {error}"
            raise RpcError(ErrorKind.INVALID_STATE, message, version=version) from None

    def whole(self, name: str, workspace: str | None, scope: str | None) -> Skill:
        """Blocks."""
        loaded = self.package(name, workspace, scope)
        entry, skill = loaded.entry, loaded.entry.skill
        skill.body, skill.text, skill.schemas = entry.document.body, entry.text, loaded.schemas
        skill.modes, skill.dependencies = loaded.modes, loaded.dependencies
        with suppress(BadInput, OSError):
            skill.digest = importing.digest(entry.folder)
        return skill

    def listed(self, workspace: str | None, scope: str | None) -> SkillPage:
        """Blocks."""
        page = SkillPage(items=[], problems=[])
        for entries, problems in (folder.scan() for folder in self.folders(workspace, scope)):
            page.problems += problems
            for entry in entries:
                try:
                    package.load(entry)
                    page.items.append(entry.skill)
                except BadInput as error:
                    page.problems.append(problem(entry.folder, error))
        return page

    async def import_from(self, path: str, *, replace: bool) -> SkillPage:
        if not (os.path.isabs(path) and os.path.exists(path)):
            raise BadInput(f'path: "{path[:500]}" is not the absolute path of a folder or a zip.')

        def keep(name: str) -> None:
            anyio.from_thread.run_sync(self._keep_replaced, self.library, name)
            self._earlier.keep(name)

        replacing = keep if replace else None
        try:
            async with self._changing:
                page = await anyio.to_thread.run_sync(
                    lambda: importing.import_skills(self.library, Path(path), replacing)
                )
        except (BadInput, OSError) as error:
            raise BadInput(f"{path}: {error}") from None
        if not page.items:
            raise BadInput(" ".join(f"{p.path}: {p.reason}" for p in page.problems[:10]))
        return page

    async def save(self, params: SkillSave, workspace: str | None) -> SkillFolder:
        """A person's save."""
        async with self._changing:
            return self._save(params, workspace)

    def _save(self, params: SkillSave, workspace: str | None) -> SkillFolder:
        """It does not await, so nothing comes between its check and its write."""
        name, folders = params.name, self.folders(workspace, params.scope)
        folder = next((folder for folder in folders if folder.has(name)), folders[0])
        current = folder.content(name)
        if current is None and (reason := document.name_problem(name)):
            raise BadInput(f"name: {reason}")
        version = None if current is None else version_of(current)
        if version != params.version:
            raise RpcError(
                ErrorKind.CONFLICT,
                f'The skill "{name}" has changed. Read it again, and pass its version.',
                version=version,
            )
        self._write(folder, name, _edited(params, current))
        if folder is self.library and current:
            # The version to restore is now this folder with the SKILL.md that it just had.
            self._earlier.forget(name)
        return folder

    def learn(self, run: Run, name: str, description: str, method: str, *, verified: bool) -> Entry:
        """An agent's save. Raises BadInput with a reason that it can act on."""
        if reason := document.name_problem(name):
            raise BadInput(reason)
        if len(method) > MAX_LEARNED_CHARS or not (method := _PROVENANCE.sub("", method).strip()):
            raise BadInput(
                f"A skill needs a method, and holds {MAX_LEARNED_CHARS} characters at most."
            )
        facts = {"Agent": run.agent or run.backend, "Model": run.model or "unknown", "Run": run.id}
        lines = [f"- {key}: {' '.join(value.split())}" for key, value in facts.items()]
        body = "\n".join([method, "", "## Provenance", "", *lines])
        saved = Document(
            {"name": name, "description": description.strip()}, f"{body}\n- Saved: {now():%Y-%m-%d}"
        )
        saved.mark(verified=verified, run_id=run.id)
        folder = self.learned(run.origin)
        # A second save by the same run must not push out the version from before the run.
        first = f": {run.id}\n".encode() not in (folder.content(name) or b"")
        self._write(folder, name, saved.render(), keep_replaced=first)
        log.info("skill.learned", run_id=run.id, skill=name, verified=verified)
        return folder.read(name)

    def confirm(self, run: Run, name: str) -> None:
        """The run that saved a skill has succeeded. The file may have changed or gone since."""
        folder = self.learned(run.origin)
        with suppress(BadInput):
            saved = folder.read(name)
            if saved.skill.run_id == run.id and not saved.skill.verified:
                folder.write(name, document.confirmed(saved.text, name).encode())

    async def delete(self, name: str, workspace: str | None, scope: str | None) -> None:
        async with self._changing:
            folder = self.folder_holding(name, workspace, scope)
            self._keep_replaced(folder, name)
            if folder is self.library:
                await self._move(self._earlier.keep, name)
            else:
                folder.remove(name)

    async def restore(self, name: str, workspace: str | None, scope: str | None) -> SkillFolder:
        """Swap a skill with the version that it replaced, so a second restore undoes the first."""
        async with self._changing:
            await self._journal.committed()
            for folder in self.folders(workspace, scope):
                if folder is self.library and self._earlier.has(name):
                    await self._move(self._earlier.swap, name)
                    return folder
                if earlier := await self._queries.replaced_skill(str(folder.path), name):
                    self._keep_replaced(folder, name)
                    folder.write(name, earlier)
                    return folder
        raise RpcError(ErrorKind.NOT_FOUND, f'There is no earlier version of "{name[:100]}".')

    async def _move(self, move: Callable[[str], None], name: str) -> None:
        try:
            await anyio.to_thread.run_sync(move, name)
        except OSError as error:
            message = f"Cannot move {self.library.path / name}: {error.strerror}."
            raise RpcError(ErrorKind.INVALID_STATE, message) from None

    def _write(
        self, folder: SkillFolder, name: str, text: str, *, keep_replaced: bool = True
    ) -> None:
        if folder.scope == "learned" and len(text) > MAX_LEARNED_CHARS:
            raise BadInput(
                f"A learned skill holds {MAX_LEARNED_CHARS} characters at most, and with its front "
                f"matter and provenance this has {len(text)}."
            )
        if len(text.encode()) > MAX_FILE_BYTES or "\0" in text:
            raise BadInput(f"A skill holds {MAX_FILE_BYTES} bytes at most, and no NUL.")
        given = {f"sign-in secret {n}": value for n, value in enumerate(known_secrets.values, 1)}
        if folder.scope == "learned" and (secret := find_secret(text, self._secrets | given)):
            raise BadInput(f"The skill holds {secret}. Say where the secret is kept instead.")
        if keep_replaced:
            self._keep_replaced(folder, name)
        folder.write(name, text.encode())

    def _keep_replaced(self, folder: SkillFolder, name: str) -> None:
        if content := folder.content(name):
            self._journal.replaced_skill(str(folder.path), name, content)


def _edited(params: SkillSave, current: bytes | None) -> str:
    if params.text is not None:
        text = decode_text(params.text.encode())
        edited = document.parse(text, params.name)
    else:
        replaces_all = params.description is not None and params.body is not None
        text, edited = "", Document({"name": params.name, "description": ""}, "")
        with suppress(BadInput) if replaces_all else nullcontext():
            edited = document.parse(decode_text(current), params.name) if current else edited
    changes = (params.description, params.body, params.verified)
    if changes == (None, None, True) and (text or current):
        return document.confirmed(text or decode_text(current or b""), params.name)
    # A person's own text is kept as it is, comments and all, unless it needs mending.
    if text.startswith("---") and not edited.warnings and changes == (None, None, None):
        return text
    edited.front["description"] = params.description or edited.description
    edited.body = edited.body if params.body is None else params.body
    if params.verified is not None:
        edited.mark(verified=params.verified)
    return edited.render()
