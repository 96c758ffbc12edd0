"""What follows a step's or the setup's processes, before its run ends: a checkpoint of the copy."""

from pilotd.errors import RunFailed
from pilotd.plans.changes import PlanChanges
from pilotd.plans.record import PlanRecord
from pilotd_protocol import Failure, FailureKind, Step, StepStatus

# A change in the user's folder may mend these.
_OF_THE_FILES = (FailureKind.COMMAND_FAILED, FailureKind.CHECK_FAILED, FailureKind.REPORTED_FAILURE)
_REFRESH = "If you mend it in your own folder, retry with refresh, which brings that into the copy."
_NAMES_SHOWN = 5


class RunEndings:
    def __init__(self, record: PlanRecord, changes: PlanChanges) -> None:
        self._record = record
        self._changes = changes
        # The steps whose processes have ended, and whose runs are about to.
        self._ending: set[str] = set()

    async def of(self, step: Step | None, failure: Failure | None) -> Failure | None:
        """Returns how the run ends. None stands for the setup, and for success."""
        plan = self._record.plan
        if plan.copy is None:
            return failure
        mine = {step.id} if step else set()
        self._ending |= mine
        try:
            await self._changes.checkpoint(step, may_be_last=self._may_be_last(failure))
            if failure and failure.kind in _OF_THE_FILES and plan.on_failure != "fail":
                return await self._with_way_out(failure)
        except RunFailed as error:
            return failure or error.failure
        finally:
            self._ending -= mine
        return failure

    def _may_be_last(self, failure: Failure | None) -> bool:
        plan = self._record.plan
        if self._record.frontier.running - self._ending:
            return False
        more = any(step.status is StepStatus.PENDING for step in reversed(plan.steps))
        return bool(failure or plan.cancelling or not more)

    async def _with_way_out(self, failure: Failure) -> Failure:
        message, retried = failure.message, self._record.plan.decisions
        if newer := await self._changes.newer_files() if retried else []:
            names = ", ".join(newer[:_NAMES_SHOWN]) + (" and more" if newer[_NAMES_SHOWN:] else "")
            message += (
                f"\nThe copy is older than your folder, where you have changed {names}. "
                "Retry with refresh to bring that in."
            )
        return RunFailed(failure.kind, message, f"{failure.hint} {_REFRESH}").failure
