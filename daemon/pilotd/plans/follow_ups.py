"""A new plan that goes on from one that has ended."""

import os

import anyio
import anyio.to_thread
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.changes import refusals, warnings
from pilotd.plans import checking, history, settling
from pilotd.plans.changes import PlanChanges
from pilotd.plans.commits import (
    Commit,
    Lineage,
    Taken,
    all_commits,
    delivered_state,
    on_current_base,
)
from pilotd.plans.families import Families
from pilotd.plans.preparing import Preparation
from pilotd.plans.registry import LivePlans
from pilotd.plans.service import Plans
from pilotd.runs.spec import Owner
from pilotd.workspaces import inheriting, records
from pilotd.workspaces.copies import Copies, explaining
from pilotd.workspaces.overlaps import ASIDE, unsettled
from pilotd.workspaces.work_copy import WorkCopy
from pilotd_protocol import (
    Changes,
    Deliver,
    DeliveryState,
    ErrorKind,
    Plan,
    PlanCreate,
    PlanFollowUp,
    RpcError,
    Step,
    StepInput,
    StepStatus,
)
from pilotd_protocol.decoding import BadInput

_OF_THE_COPY = (warnings.Topic.PATH, warnings.Topic.READ_ONLY, warnings.Topic.LEFT_OUT)
_MOST_OVERLAPS_NAMED = 1000
# A plan needs a step, even if all that it is to do is to move its parent's changes.
_NO_WORK = StepInput(id="carry-over", title="Carry the changes over", command="true")


class FollowUps:
    def __init__(
        self,
        plans: Plans,
        live: LivePlans,
        families: Families,
        catalog: Catalog,
        copies: Copies,
        preparation: Preparation,
    ) -> None:
        self._plans = plans
        self._live = live
        self._families = families
        self._catalog = catalog
        self._copies = copies
        self._preparation = preparation

    async def create(self, params: PlanFollowUp) -> Plan:
        live = await self._live.load(params.plan_id)
        parent, changes = live.plan, live.changes
        async with self._families.held(parent), changes.lock:
            refusals.require(parent, "follow_up")
            until = _step_to_go_back_to(changes, params.from_step)
            definition = _definition(parent, params)
            definition.max_iterations = min(
                parent.max_iterations, self._catalog.limits.max_iterations
            )
            plan, steps = await self._plans.begin(definition, Owner())
            plan.parent_id, plan.from_step, plan.comments = (
                parent.id,
                params.from_step,
                params.comments,
            )
            plan.history = history.of(parent, until)
            try:
                await self._give_files(plan, steps, changes, until, refresh=params.refresh)
                if plan.overlaps:
                    checking.require_planner(plan, self._catalog)
                    plan.profile = self._catalog.profile(plan.profile).name
                    if definition.steps == [_NO_WORK]:
                        steps = [settling.new_step(plan.id)]
                # What has run contained may have left code that a later command would run.
                plan.contained |= parent.contained and plan.copy is not None
            except BaseException:
                with anyio.CancelScope(shield=True):
                    await self._copies.remove(plan.id)
                raise
            await self._plans.record(plan, steps)
        return plan

    async def _give_files(
        self,
        plan: Plan,
        steps: list[Step],
        parent: PlanChanges,
        until: Step | None,
        *,
        refresh: bool,
    ) -> None:
        """A plan that can start from the user's folder gets its copy at approval, as any other."""
        if plan.isolation == "none":
            return
        state = parent.work.changes
        in_folder = state is Changes.APPLIED and parent.copy.branch is None
        if state is Changes.NONE or (in_folder and until is None):
            await self._preparation.survey(plan, steps)
            return
        with explaining("Cannot read the earlier plan's copy"):
            last = parent.copy.applied or await parent.files.take(parent.copy.base)
            wanted = last
            if until and until.checkpoint:
                wanted = await on_current_base(
                    parent, until.checkpoint.base, until.checkpoint.after
                )
            if not refresh and self._can_fork(plan, steps, parent):
                files = await self._fork(plan, parent, last, wanted)
                commits = [*all_commits(parent, until), *filter(None, [delivered_state(parent)])]
            else:
                start = last if in_folder else parent.copy.base
                files, commits = await self._lay_over(plan, steps, parent, start, last, wanted)
            taken = records.load(parent.files.home, Lineage).taken
            lineage = Lineage(commits=commits, taken=taken | {parent.work.id: Taken(last, wanted)})
            await anyio.to_thread.run_sync(records.save, files.home, lineage)
            assert plan.copy is not None
            changed = await files.take(plan.copy.base) != plan.copy.base
            plan.changes = Changes.PENDING if changed else Changes.NONE
            left = refusals.in_workspace(await unsettled(files), plan.copy.prefix)
        plan.overlaps = sorted({name.removeprefix(ASIDE) for name in left})[:_MOST_OVERLAPS_NAMED]

    def _can_fork(self, plan: Plan, steps: list[Step], parent: PlanChanges) -> bool:
        """A copy is made for its profiles: it may hold what others deny, or need their sandbox."""
        if parent.work.changes is not Changes.PENDING or not inheriting.can_be_inherited(
            parent.files
        ):
            return False
        old, new = parent.files.layout.selection, self._preparation.selection(plan, steps)
        return old.sandboxed == new.sandboxed and set(new.deny_paths) <= set(old.deny_paths)

    async def _fork(self, plan: Plan, parent: PlanChanges, last: str, wanted: str) -> WorkCopy:
        """From the parent's copy, with all that its setup and steps have built."""
        old = parent.copy
        await self._preparation.check_delivery(plan, parent.files.source)
        async with self._copies.new(plan.id, parent.files.source) as files:
            await inheriting.inherit(
                parent.files, files, old.base, at_project_path=old.at_project_path
            )
            if wanted != last:
                await inheriting.bring(parent.files, files, old.base, last, wanted)
        folder = str(files.tree / old.prefix)
        plan.copy = msgspec.structs.replace(old, folder=folder, inherited=last, kept=False)
        plan.warnings += [text for text in parent.work.warnings if text.startswith(_OF_THE_COPY)]
        if parent.work.setup_status is StepStatus.COMPLETED:
            plan.setup_status = StepStatus.COMPLETED
        return files

    async def _lay_over(
        self, plan: Plan, steps: list[Step], parent: PlanChanges, start: str, last: str, wanted: str
    ) -> tuple[WorkCopy, list[Commit]]:
        """From the user's folder, with the parent's changes between `start` and `wanted`."""
        copy = plan.copy = await self._preparation.make_copy(plan, steps)
        files, base = self._copies.of(plan), copy.base
        if files.source != parent.files.source:
            message = "The folder has become a repository, or ceased to be one. Start a new plan."
            raise RpcError(ErrorKind.INVALID_STATE, message)

        async def carried(snapshot: str) -> str:
            pair = await inheriting.lay_over(parent.files, files, start, snapshot)
            return await inheriting.on_base(files, base, *pair)

        copy.inherited = await carried(last)
        begins = copy.inherited if wanted == last else await carried(wanted)
        commits = [Commit(parent.commit_message(), base, begins)]
        own = delivered_state(parent)
        earlier = (commit for commit in reversed(all_commits(parent)) if commit.on_branch)
        # A closed copy has kept only its last state.
        state = own or next(earlier, None)
        if state and (state.snapshot == last or not parent.files.is_closed):
            snapshot = await on_current_base(parent, state.base, state.snapshot)
            on_branch = Commit("", base, await carried(snapshot), state.on_branch)
            commits.insert(1 if own else 0, on_branch)
        pair = await inheriting.lay_over(parent.files, files, start, wanted)
        await inheriting.bring(parent.files, files, base, *pair)
        return files, commits


def _step_to_go_back_to(parent: PlanChanges, step_id: str | None) -> Step | None:
    if step_id is None:
        return None
    step = parent.step(step_id)
    if parent.work.copy is None:
        raise BadInput("from_step: the plan had no copy, so there is nothing to go back to.")
    if step.status is not StepStatus.COMPLETED or step.checkpoint is None:
        message = f'from_step: the step "{step.id}" is {step.status}. Name one that has completed.'
        raise RpcError(ErrorKind.INVALID_STATE, message)
    if parent.work.changes is Changes.NONE and step.checkpoint.after != parent.copy.base:
        message = "from_step: the plan ended with no changes, so its copy was not kept."
        raise RpcError(ErrorKind.INVALID_STATE, message)
    return step


def _definition(parent: Plan, params: PlanFollowUp) -> PlanCreate:
    """The parent's settings hold, but for its autonomy, which only an approval can give."""
    goal = history.goal_of(params.feedback, params.comments)
    if not (goal or params.steps is not None or params.refresh or params.from_step):
        raise BadInput('Give "feedback", "comments" or "steps".')
    only_moves = not goal and params.steps is None
    deliver, done = parent.deliver, parent.delivery
    if done and done.state is DeliveryState.DELIVERED:
        # So that a pull request gets the new commits.
        deliver = Deliver(branch=done.branch, to=done.to)
    definition = PlanCreate(
        workspace=parent.workspace,
        goal=goal,
        steps=[_NO_WORK] if only_moves else params.steps,
        title=params.title or (parent.title if only_moves else None),
        profile=params.profile or parent.profile,
        max_parallel=params.max_parallel or parent.max_parallel,
        setup=parent.setup or "",
        verify=(parent.verify or "") if params.verify is None else params.verify,
        leave_out=parent.leave_out,
        pool=parent.pool,
        send=parent.send,
        budget=parent.budget,
        notes=parent.notes,
        review=parent.review,
        deliver=deliver,
        params=parent.params,
        arguments=dict(parent.arguments),
        files=[*filter(os.path.isfile, parent.files), *params.files],
    )
    kept = {"on_failure": parent.on_failure}
    if parent.isolation != "copy" or parent.max_parallel > 1:
        kept["isolation"] = parent.isolation
    return msgspec.structs.replace(definition, **kept)
