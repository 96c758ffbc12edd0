"""Chats and skill runs, which belong to no plan: starting them, and taking them over."""

import anyio.abc
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.backends.interface import settings_in
from pilotd.placement.sandbox_policy import cannot_contain
from pilotd.runs.chat_copies import ChatCopies
from pilotd.runs.executor import Executor
from pilotd.runs.registry import Runs
from pilotd.runs.spec import Chat, Owner, RunSpec, SkillCall
from pilotd.store.database import Store
from pilotd.store.queries import every
from pilotd.text import headline
from pilotd_protocol import Changes, ErrorKind, RpcError, Run, RunKind, RunStart
from pilotd_protocol.decoding import BadInput


class StandaloneRuns:
    def __init__(
        self,
        runs: Runs,
        catalog: Catalog,
        store: Store,
        copies: ChatCopies,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self.copies = copies
        self._runs = runs
        self._catalog = catalog
        self._store = store
        self._tasks = tasks

    async def start(self, params: RunStart, owner: Owner) -> Run:
        params, contained = await self._with_earlier_chat(params)
        params = self._with_isolation(params)
        spec = self._spec(params, owner, contained)
        if params.isolation == "copy":
            executor = await self.copies.start(spec)
        else:
            self._runs.begin(executor := await self._runs.prepare_standalone(spec))
        self._carry_out(executor)
        return executor.record.run

    async def check(self, params: RunStart) -> None:
        """Raise what `start` would, for a run that is to start later."""
        if params.continues:
            raise BadInput("continues: a schedule starts a new chat each time.")
        await self._runs.check_inputs(self._spec(self._with_isolation(params), Owner(), False))

    async def recover(self, copies: list[str]) -> None:
        """Take over every unfinished run that no plan has taken over. `copies` are on the disk."""
        await self._store.journal.committed()
        for run in await every(self._store.queries.runs, final=False):
            if run.id not in self._runs.live and (
                executor := await self._runs.take_over(run, self._stored_spec(run))
            ):
                self._carry_out(executor)
        self._tasks.start_soon(self.copies.tidy_all, copies)

    def _carry_out(self, executor: Executor) -> None:
        carry_out = self.copies.carry_out if executor.record.run.copy else self._runs.carry_out
        self._tasks.start_soon(carry_out, executor, name=executor.spec.id)

    async def _with_earlier_chat(self, params: RunStart) -> tuple[RunStart, bool]:
        """Fill in what a chat takes from the one that it continues, and whether it is contained."""
        if params.continues is None:
            return params, False
        earlier = await self._runs.finished(params.continues)
        if earlier.kind is not RunKind.CHAT or params.skill is not None:
            raise BadInput("continues: only a chat can be continued, and only with a prompt.")
        if not earlier.final:
            message = f"The chat {earlier.id} has not ended. Reply to it instead."
            raise RpcError(ErrorKind.INVALID_STATE, message, status=earlier.status)
        if (
            params.workspace
            and self._catalog.path_policy.workspace(params.workspace) != earlier.origin
        ):
            raise BadInput(f"workspace: the chat that this continues is in {earlier.origin}.")
        has_changes = earlier.changes in (Changes.PENDING, Changes.CONTINUED)
        if params.isolation == "none" and has_changes:
            raise BadInput("isolation: that chat's changes are in a copy. Apply or discard them.")
        filled = msgspec.structs.replace(
            params,
            workspace=earlier.origin,
            profile=params.profile or earlier.profile,
            title=params.title or earlier.title,
            isolation=params.isolation or ("copy" if earlier.copy else "none"),
        )
        # What has run contained may have left code that a later command would run.
        return filled, earlier.contained and has_changes

    def _with_isolation(self, params: RunStart) -> RunStart:
        """A chat on a pool has a copy without being told to."""
        if params.isolation or params.skill or not params.prompt:
            return params
        on_pool = self._catalog.profile(params.profile).rules.pool
        return msgspec.structs.replace(params, isolation="copy") if on_pool else params

    def _spec(self, params: RunStart, owner: Owner, contained: bool) -> RunSpec:
        if (params.skill is None) == (not params.prompt):
            raise BadInput('Give either a "prompt" or a "skill".')
        if params.skill is None and (params.workspace is None or params.input or params.parameters):
            raise BadInput('A prompt needs a "workspace", and takes no input or parameters.')
        if params.skill is None and params.scope == "server":
            raise BadInput('scope: "server" names where a skill is kept, and a prompt has none.')
        if params.skill is not None and params.images:
            raise BadInput("images: a skill takes files as inputs.")
        profile = self._catalog.profile(params.profile)
        workspace = params.workspace and self._catalog.path_policy.workspace(params.workspace)
        if params.skill is not None and params.isolation == "copy":
            raise BadInput("isolation: only a chat can have a copy. Run a skill as a plan's step.")
        prompt = params.prompt or ""
        spec = RunSpec(
            kind=RunKind.CHAT if params.skill is None else RunKind.SKILL,
            title=params.title or params.skill or headline(prompt),
            work=Chat(prompt)
            if params.skill is None
            else SkillCall(params.skill, params.input, params.parameters, params.scope),
            profile=profile,
            owner=owner,
            project=workspace,
            workspace=workspace,
            interactive=params.interactive,
            settings=settings_in(params),
            files=params.files,
            images=params.images,
            titled=bool(params.title or params.skill),
            continues=params.continues,
            in_contained_plan=contained,
            works_unasked=params.autonomy == "contained",
        )
        if spec.pool and workspace and params.isolation != "copy":
            way_out = "Give no workspace" if params.skill else 'Use the isolation "copy"'
            raise BadInput(f'The pool "{spec.pool}" cannot work in your folder. {way_out}.')
        if spec.contained and profile.backend.runs_in_sandbox:
            if params.isolation != "copy":
                raise cannot_contain('it needs a copy, which a chat gets from isolation = "copy"')
            self.copies.require_containable(profile.rules, workspace or "")
        return spec

    def _stored_spec(self, run: Run) -> RunSpec | None:
        """Rebuild a stored run's spec, without the inputs that only its start needed."""
        if run.plan_id is not None:
            return None
        try:
            profile, copy = self._catalog.profile(run.profile), self.copies.access(run)
        except RpcError:
            return None
        return RunSpec(
            id=run.id,
            kind=run.kind,
            title=run.title,
            work=Chat("") if run.skill is None else SkillCall(run.skill),
            profile=profile,
            owner=Owner(schedule_id=run.schedule_id, wait_limit=run.wait_limit),
            project=run.origin,
            workspace=run.workspace,
            copy=copy,
            in_contained_plan=run.contained,
            works_unasked=run.autonomy == "contained",
        )
