"""Chats and skill runs, which belong to no plan: starting them, and taking them over."""

import anyio.abc

from pilotd.backends.catalog import Catalog
from pilotd.backends.interface import settings_in
from pilotd.runs.registry import Runs
from pilotd.runs.spec import Chat, Owner, RunSpec, SkillCall
from pilotd.store.database import Store
from pilotd.store.queries import every
from pilotd.text import headline
from pilotd_protocol import RpcError, Run, RunKind, RunStart
from pilotd_protocol.decoding import BadInput


class StandaloneRuns:
    def __init__(
        self, runs: Runs, catalog: Catalog, store: Store, tasks: anyio.abc.TaskGroup
    ) -> None:
        self._runs = runs
        self._catalog = catalog
        self._store = store
        self._tasks = tasks

    async def start(self, params: RunStart, owner: Owner) -> Run:
        executor = await self._runs.create_standalone(self._spec(params, owner))
        self._tasks.start_soon(self._runs.carry_out, executor, name=executor.spec.id)
        return executor.record.run

    async def check(self, params: RunStart) -> None:
        """Raise what `start` would, for a run that is to start later."""
        await self._runs.check_inputs(self._spec(params, Owner()))

    async def recover(self) -> None:
        """Take over every unfinished run that no plan has taken over."""
        await self._store.journal.committed()
        for run in await every(self._store.queries.runs, final=False):
            if run.id not in self._runs.live and (
                executor := await self._runs.take_over(run, self._stored_spec(run))
            ):
                self._tasks.start_soon(self._runs.carry_out, executor, name=run.id)

    def _spec(self, params: RunStart, owner: Owner) -> RunSpec:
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
        prompt = params.prompt or ""
        return RunSpec(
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
        )

    def _stored_spec(self, run: Run) -> RunSpec | None:
        """Rebuild a stored run's spec, without the inputs that only its start needed."""
        if run.plan_id is not None:
            return None
        try:
            profile = self._catalog.profile(run.profile)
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
        )
