"""Snapshots of the copy, taken after an attempt's processes have ended and before its run does."""

from contextlib import suppress
from dataclasses import replace

from pilotd.errors import RunFailed
from pilotd.plans.changes import PlanChanges
from pilotd.plans.state import MAX_CHANGED_FILES, Attempt, Phase, PlanState
from pilotd.plans.step_merges import StepMerges
from pilotd_protocol import Checkpoint, Failure, FailureKind, StepStatus

# A change in the user's folder may mend these.
_MENDABLE_BY_REFRESH = (
    FailureKind.COMMAND_FAILED,
    FailureKind.CHECK_FAILED,
    FailureKind.REPORTED_FAILURE,
)
_REFRESH = "If you mend it in your own folder, retry with refresh, which brings that into the copy."
_NAMES_SHOWN = 5
_WRITING = (Phase.SETUP, Phase.STEP, Phase.VERIFY)


class Checkpoints:
    def __init__(self, state: PlanState, changes: PlanChanges, merges: StepMerges | None) -> None:
        self._state = state
        self._plan = state.plan
        self._changes = changes
        self._merges = merges
        # How many attempts have no process left, and are about to end.
        self._ending = 0

    async def after(
        self, attempt: Attempt, failure: Failure | None
    ) -> tuple[Attempt, Failure | None]:
        """Take an attempt's checkpoint. Returns the attempt with it, and how its run is to end."""
        if self._plan.copy is None or attempt.phase not in _WRITING:
            return attempt, failure
        self._ending += 1
        try:
            if self._merges and attempt.phase is Phase.STEP:
                attempt, failure = await self._merge(self._merges, attempt, failure)
            else:
                attempt = await self._take(attempt, may_be_last=self._may_be_last(failure))
            if failure and attempt.checkpoint and self._plan.on_failure != "fail":
                changed = await self._changes.files_changed_by(attempt.checkpoint)
                attempt = replace(attempt, changed_files=tuple(changed[:MAX_CHANGED_FILES]))
            if failure and failure.kind in _MENDABLE_BY_REFRESH and self._plan.on_failure != "fail":
                failure = await self._with_refresh_hint(failure)
        except RunFailed as error:
            failure = failure or error.failure
        finally:
            self._ending -= 1
        return attempt, failure

    async def after_restart(self, interrupted: list[Attempt]) -> list[Attempt]:
        """Attempts that were cut off together share one checkpoint, which the first gets."""
        if self._merges and interrupted and interrupted[0].phase is Phase.STEP:
            return await self._after_restart_with_copies(self._merges, interrupted)
        if self._plan.copy and interrupted and interrupted[0].phase in _WRITING:
            # Their runs have failed already.
            with suppress(RunFailed):
                return [await self._take(interrupted[0], may_be_last=True), *interrupted[1:]]
        return interrupted

    async def _take(self, attempt: Attempt, *, may_be_last: bool) -> Attempt:
        if attempt.phase is Phase.SETUP:
            await self._changes.note_setup()
        return replace(attempt, checkpoint=await self._changes.checkpoint(may_be_last=may_be_last))

    async def _merge(
        self, merges: StepMerges, attempt: Attempt, failure: Failure | None
    ) -> tuple[Attempt, Failure | None]:
        """Merge a step that has succeeded. One that has failed keeps its work to itself."""
        step_id, changes = attempt.step_id or "", self._changes
        if failure is None:
            try:
                added = await merges.merge(step_id, attempt.run_id or "")
                changes.just_merged = step_id
                is_last = len(self._state.open) == 1 and self._may_be_last(None)
                merged = await changes.checkpoint(may_be_last=is_last, brought=added)
                return replace(attempt, checkpoint=merged), None
            except RunFailed as error:
                failure, changes.just_merged = error.failure, None
                await merges.take_back()
        merges.end_turn(step_id)
        own: Checkpoint | None = None
        with suppress(RunFailed):
            own = await merges.own_work(step_id)
            if len(self._state.open) == 1:
                await changes.checkpoint(may_be_last=True)
        return replace(attempt, checkpoint=own), failure

    async def _after_restart_with_copies(
        self, merges: StepMerges, interrupted: list[Attempt]
    ) -> list[Attempt]:
        await merges.take_back()
        attempts = list(interrupted)
        with suppress(RunFailed):
            for number, attempt in enumerate(interrupted):
                own = await merges.own_work(attempt.step_id or "")
                attempts[number] = replace(attempt, checkpoint=own)
            await self._changes.checkpoint(may_be_last=True)
        return attempts

    def _may_be_last(self, failure: Failure | None) -> bool:
        if len(self._state.open) > self._ending:
            return False
        more = any(step.status is StepStatus.PENDING for step in reversed(self._plan.steps))
        more |= self._plan.verify_status is StepStatus.PENDING
        return bool(failure or self._plan.cancelling or not more)

    async def _with_refresh_hint(self, failure: Failure) -> Failure:
        message, retried = failure.message, self._plan.decisions
        if newer := await self._changes.newer_files() if retried else []:
            names = ", ".join(newer[:_NAMES_SHOWN]) + (" and more" if newer[_NAMES_SHOWN:] else "")
            message += (
                f"\nThe copy is older than your folder, where you have changed {names}. "
                "Retry with refresh to bring that in."
            )
        return RunFailed(failure.kind, message, f"{failure.hint} {_REFRESH}").failure
