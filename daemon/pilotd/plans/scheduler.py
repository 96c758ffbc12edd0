"""Every decision about a plan: which runs start, and what follows when they end. Pure."""

from datetime import datetime
from typing import assert_never

import msgspec

from pilotd.changes import warnings
from pilotd.errors import PROVIDER_OUT, RunFailed, cancelled_by
from pilotd.plans import events, graph, planner, revisions, settling, triage
from pilotd.plans.budget import overrun
from pilotd.plans.state import MAX_CHANGED_FILES, Attempt, Phase, PlanState, Result
from pilotd.plans.updates import PlanUpdate
from pilotd_protocol import Approval, Failure, FailureKind, PlanStatus, Step, StepStatus

# Deciding thousands of failures in one event would hold up the daemon.
_DECISIONS_AT_ONCE = 500
# More rounds in the same conversation may get past these.
_UNFINISHED = (
    *(FailureKind.ITERATION_CAP, FailureKind.CHECK_FAILED, FailureKind.REPORTED_FAILURE),
    *(FailureKind.MERGE_CONFLICT, FailureKind.REVIEW_REJECTED, FailureKind.REVIEW_FAILED),
    FailureKind.INTERRUPTED,
)


def schedule(state: PlanState, event: events.Event, now: datetime) -> list[events.Action]:
    """Apply one event to a plan's state, and return what must be done about it, in order.

    It changes nothing but `state`, and reads no clock. The caller has checked that the plan
    allows a person's request.
    """
    update, plan = PlanUpdate(state, now), state.plan
    match event:
        case events.Advance():
            _advance(update, event.daemon_stopping)
        case events.Started():
            _started(update, event)
        case events.Ended():
            _ended(update, event.attempt)
        case events.Draft():
            _draft(update, event.feedback)
        case events.Propose():
            warnings.update(plan, warnings.about_proposal([]))
            _propose(update, event.steps, event.earlier or revisions.settings_of(plan), event.by)
        case events.Approve():
            plan.autonomy, plan.can_contain = event.autonomy or plan.autonomy, False
            plan.contained |= plan.autonomy == "contained"
            plan.revised = None
            plan.approvals.append(Approval(plan.revision, event.by, now, plan.autonomy))
            update.move(PlanStatus.RUNNING, None)
        case events.Reject():
            update.move(PlanStatus.REJECTED, plan.error)
        case events.Cancel():
            _stop_and_end(update, cancelled_by(event.by))
        case events.Resolve():
            _resolve(update, event)
        case events.Expire():
            message = f"Nobody answered in time: {plan.pending[0].message}"
            hint = "Answer sooner, or raise the schedule's wait_limit."
            update.move(PlanStatus.FAILED, Failure(FailureKind.EXPIRED, message, hint))
        case events.OutOfTime():
            if reason := overrun(plan):
                update.stop_all(reason)
        case events.LimitLifted():
            state.delayed |= dict.fromkeys(event.step_ids, now)
        case events.Fault():
            state.fault = fault = event.failure
            state.open = {key: one for key, one in state.open.items() if one.run_id}
            _stop_and_end(update, RunFailed(fault.kind, fault.message, fault.hint))
        case _:
            assert_never(event)
    return update.actions


def _advance(update: PlanUpdate, daemon_stopping: bool) -> None:
    """The only place where a step starts."""
    state, plan = update.state, update.plan
    if plan.cancelling:
        if not state.open:
            _end_stopped(update)
    elif plan.status is PlanStatus.WAITING_USER and state.approved and not daemon_stopping:
        # A failure that waits for a person does not hold up a step whose limit has reset.
        if update.release_delayed():
            update.move(PlanStatus.RUNNING, None)
    elif (
        plan.status is not PlanStatus.RUNNING
        or not state.approved
        or plan.deciding_on
        or (daemon_stopping and not state.is_done)
    ):
        return
    elif plan.setup_status not in (None, StepStatus.COMPLETED) and not settling.is_due(
        state.graph, plan
    ):
        if plan.setup_status is StepStatus.PENDING:
            update.start(Phase.SETUP)
    else:
        update.release_delayed()
        for _ in range(plan.max_parallel - len(state.open)):
            if (step := state.graph.take_ready()) is None:
                break
            if reason := overrun(plan):
                _step_ended(update, step, Result(status=StepStatus.FAILED, error=reason.failure))
            else:
                update.start(Phase.STEP, step.id)
        if not (state.open or update.actions) and (not state.delayed or state.broken_steps()):
            _conclude(update)


def _conclude(update: PlanUpdate) -> None:
    """Nothing runs, and nothing can start now."""
    state, plan = update.state, update.plan
    broken = state.broken_steps()
    # Neither a cancel nor a stop of the daemon is the step's own failure.
    by_person = any(s.status is StepStatus.CANCELLED or state.is_escalated(s) for s in broken)
    if state.is_done:
        update.move(PlanStatus.COMPLETED, plan.error)
    elif not state.graph.unfinished:
        update.start(Phase.VERIFY)
    elif plan.on_failure == "fail" and not by_person:
        _abort(update)
    elif not (plan.on_failure == "auto" and _triage(update, broken)):
        update.move(PlanStatus.WAITING_USER, plan.error)


def _triage(update: PlanUpdate, broken: list[Step]) -> bool:
    """Decide the failures that rules can, or else ask the planner. Returns whether more follows."""
    state, retried = update.state, False
    for step in (step for step in broken if not state.is_escalated(step)):
        verdict = triage.by_rule(update.plan, step, state.no_retry_because(step))
        if verdict and verdict.action == "escalate":
            # It is saved with whatever ends the triage, and a restart would decide the same.
            update.add_decision(step, verdict.action, verdict.reason, "daemon")
            if len(update.actions) >= _DECISIONS_AT_ONCE and not retried:
                return True
        elif verdict:
            _follow(update, step, verdict, "daemon")
            retried = True
        elif not retried:
            update.plan.deciding_on = step.id
            update.start(Phase.JUDGE, step.id)
            return True
    if retried:
        update.unblock()
    return retried


def _follow(update: PlanUpdate, step: Step, verdict: triage.Verdict, by: str) -> None:
    update.decide([step], verdict.action, verdict.reason, by)
    if verdict.proposal is not None:
        _adopt(update, verdict.proposal, verdict.reason)
    elif verdict.action == "retry":
        _back_off(update.state, step.id, step.error, step.attempts - update.state.excused[step.id])
        update.retry(step, verdict.guidance)


def _started(update: PlanUpdate, event: events.Started) -> None:
    state, plan, attempt, profile = update.state, update.plan, event.attempt, event.profile
    state.open[attempt.key] = attempt
    if attempt.phase is Phase.STEP:
        step = state.step_of(attempt)
        if event.fell_back and profile:
            _fall_back(update, step, profile, "Its provider's limit has yet to reset.")
        step.run_id, step.attempts, step.error = attempt.run_id, step.attempts + 1, None
        update.move_step(step, StepStatus.RUNNING)
        return
    if attempt.phase is Phase.SETUP:
        plan.setup_status, plan.setup_run_id = StepStatus.RUNNING, attempt.run_id
    elif attempt.phase is Phase.VERIFY:
        plan.verify_status, plan.verify_run_id = StepStatus.RUNNING, attempt.run_id
    else:
        plan.profile, plan.planner_run_id = profile, attempt.run_id
    update.save()


def _ended(update: PlanUpdate, attempt: Attempt) -> None:
    state, plan, result = update.state, update.plan, attempt.result
    assert result is not None
    del state.open[attempt.key]
    plan.deciding_on = None
    if attempt.phase is Phase.STEP:
        step = state.step_of(attempt)
        step.checkpoint = attempt.checkpoint or step.checkpoint
        changed = sorted({*step.changed_files, *attempt.changed_files})
        step.changed_files = changed[:MAX_CHANGED_FILES] if result.error else []
        _step_ended(update, step, result)
    elif attempt.phase is Phase.SETUP:
        _setup_ended(update, result)
    elif attempt.phase is Phase.VERIFY:
        _verify_ended(update, result)
    elif plan.cancelling:
        return
    elif attempt.phase is Phase.JUDGE:
        _judged(update, state.step_of(attempt), result)
    elif result.error is None:
        _adopt(update, msgspec.convert(result.answer, planner.Proposal), update.plan.feedback)
    else:
        _draft_failed(update, result.error, started=attempt.run_id is not None)


def _step_ended(update: PlanUpdate, step: Step, result: Result) -> None:
    plan = update.plan
    step.summary, step.error = result.summary, result.error
    step.can_continue = bool(result.resumable and result.error and result.error.kind in _UNFINISHED)
    is_out = result.error is not None and result.error.kind in PROVIDER_OUT
    will_resume = is_out and not (result.fallback or step.fallback)
    if not will_resume and (result.began or not result.interrupted_by):
        step.continues, step.cut_off = None, False
    if is_out or result.fallback or result.retry_at:
        # Unless another takes over, the next attempt begins with the step's own profile.
        step.fallback = None
    step.completed_at = update.now if result.status is StepStatus.COMPLETED else None
    update.move_step(step, result.status)
    if result.status is StepStatus.COMPLETED:
        return
    if result.interrupted_by and not (result.began or plan.cancelling):
        # No agent had been given the step, or no worker its command, so this was no attempt.
        step.error, step.attempts = None, step.attempts - 1
        update.retry(step, step.guidance)
        return
    if _can_resume(step) and plan.on_failure == "auto" and not plan.cancelling:
        update.decide([step], "retry", "A restart cut it off. Its conversation goes on.", "daemon")
        update.resume_after_restart(step, None)
        return
    if not (plan.cancelling or _gets_past_provider(update, step, result)):
        update.block_after(step)
    if result.interrupted_by == "stop" and plan.on_failure == "fail":
        update.decide([step], "escalate", "The daemon was stopped.", "daemon")


def _can_resume(step: Step) -> bool:
    """Each resumed turn counts as a round, so the cap also bounds a loop of crashes."""
    return bool(step.can_continue and step.error and step.error.kind is FailureKind.INTERRUPTED)


def _gets_past_provider(update: PlanUpdate, step: Step, result: Result) -> bool:
    """If a step's provider is out, hand the step to a fallback or wait for the limit to reset."""
    state, error = update.state, result.error
    if error is None:
        return False
    may_go_on = state.excused[step.id] < triage.MAX_EXCUSED and step.iterations < state.cap
    if may_go_on and result.fallback:
        _fall_back(update, step, result.fallback, error.message)
        update.retry(step, step.guidance)
        return True
    if may_go_on and result.retry_at and update.plan.on_failure == "auto":
        reason = f"Its provider is tried again at {result.retry_at:%Y-%m-%d %H:%M:%S} UTC."
        update.decide([step], "wait", reason, "daemon")
        update.retry_later(step, result.retry_at)
        return True
    return False


def _fall_back(update: PlanUpdate, step: Step, profile: str, why: str) -> None:
    step.fallback = profile
    update.decide([step], "fallback", f'The profile "{profile}" takes over. {why}', "daemon")


def _setup_ended(update: PlanUpdate, result: Result) -> None:
    plan, error = update.plan, result.error
    plan.setup_status = result.status
    if error is None or plan.cancelling:
        update.save()
        return
    gives_up = plan.on_failure == "fail" and result.status is StepStatus.FAILED
    failure = Failure(error.kind, f"The setup did not complete. {error.message}", error.hint)
    update.move(PlanStatus.FAILED if gives_up else PlanStatus.WAITING_USER, failure)


def _verify_ended(update: PlanUpdate, result: Result) -> None:
    plan, error = update.plan, result.error
    plan.verify_status = result.status
    if error is None or plan.cancelling:
        update.save()
        return
    disproved = error.kind is FailureKind.COMMAND_FAILED
    message = f"All steps completed, but verify did not pass. {error.message}"
    hint = "Add a step that mends the cause, or mend it in your folder and retry with refresh."
    failure = (
        Failure(FailureKind.VERIFY_FAILED, message, hint)
        if disproved
        else Failure(error.kind, message, error.hint)
    )
    by_person = result.status is StepStatus.CANCELLED or result.interrupted_by == "stop"
    if plan.on_failure == "fail" and not by_person:
        update.move(PlanStatus.FAILED, failure)
    elif plan.on_failure == "auto" and disproved and plan.planner_run_id:
        update.decide([None], "adapt", message, "daemon")
        _draft(update, _after_verify(message))
    else:
        update.move(PlanStatus.WAITING_USER, failure)


def _after_verify(message: str) -> str:
    return f"Add steps that mend the cause of this.\n{message}"


def _judged(update: PlanUpdate, step: Step, result: Result) -> None:
    if result.error is None:
        _follow(update, step, msgspec.convert(result.answer, triage.Verdict), "planner")
        update.unblock()
    elif not _retries_planner(update, result.error):
        reason = f"The planner could not decide: {result.error.message}"
        _follow(update, step, triage.Verdict("escalate", reason), "daemon")


def _draft_failed(update: PlanUpdate, error: Failure, *, started: bool) -> None:
    if _retries_planner(update, error):
        update.start(Phase.DRAFT)
    elif update.plan.steps:
        # A failed revision loses nothing: the plan goes back to where it was.
        approved = update.state.approved
        update.move(PlanStatus.WAITING_USER if approved else PlanStatus.PROPOSED, error)
    elif not started or error.kind in (FailureKind.CANCELLED, FailureKind.INTERRUPTED):
        update.move(PlanStatus.WAITING_USER, error)
    else:
        update.move(PlanStatus.FAILED, error)


def _retries_planner(update: PlanUpdate, error: Failure) -> bool:
    """Decide whether a failed planner gets another attempt."""
    attempts = update.state.planner_attempts
    # Its next run is queued until a limit has reset.
    passing = error.kind in triage.PASSING_FAULTS or error.retry_at
    if not (passing and update.plan.on_failure == "auto") or attempts >= triage.MAX_ATTEMPTS:
        return False
    update.decide([None], "retry", f"The fault ({error.kind}) may pass.", "daemon")
    _back_off(update.state, None, error, attempts)
    return True


def _back_off(state: PlanState, step_id: str | None, error: Failure | None, attempts: int) -> None:
    if error is not None and error.kind in PROVIDER_OUT and error.retry_at is None:
        state.delays[step_id] = state.retry_delay * 4 ** max(attempts - 1, 0)


def _draft(update: PlanUpdate, feedback: str | None) -> None:
    update.plan.feedback = feedback
    update.move(PlanStatus.DRAFTING, None)
    update.start(Phase.DRAFT)


def _adopt(update: PlanUpdate, proposal: planner.Proposal, reason: str | None) -> None:
    plan = update.plan
    earlier = revisions.settings_of(plan)
    if proposal.setup not in (None, plan.setup):
        plan.setup, plan.setup_status = proposal.setup, StepStatus.PENDING
    unused = proposal.unused
    if proposal.verify not in (None, plan.verify):
        # A first draft must not weaken the proof that a person has asked for.
        if plan.verify and not plan.revision:
            unused = [*unused, "verify"]
        else:
            plan.verify = proposal.verify
    plan.notes = proposal.notes or plan.notes
    warnings.update(plan, warnings.about_proposal(unused))
    _propose(update, graph.revise(plan.id, plan.steps, proposal.steps), earlier, "planner", reason)


def _propose(
    update: PlanUpdate,
    steps: list[Step],
    earlier: revisions.Settings,
    by: str,
    reason: str | None = None,
) -> None:
    plan = update.plan
    if plan.setup_status in graph.BROKEN:
        plan.setup_status = StepStatus.PENDING
    plan.verify_status = StepStatus.PENDING if plan.verify else None
    steps = settling.with_its_step(plan, steps)
    if plan.revision:
        plan.revised = revisions.compare(plan, earlier, steps, by, reason)
    plan.steps, plan.revision = steps, plan.revision + 1
    update.state.graph, update.state.delayed = graph.StepGraph(steps), {}
    update.move(PlanStatus.PROPOSED, None)


def _resolve(update: PlanUpdate, event: events.Resolve) -> None:
    plan, steps, guidance = update.plan, event.steps, event.guidance
    update.decide(steps or [None], event.action, guidance or "A person chose this.", event.by)
    if event.action == "abort":
        _abort(update)
    elif needs_planner(update.state, event):
        names = ", ".join(step.id for step in steps)
        feedback = f"Find another way past what failed: {names}." if steps else plan.feedback
        if plan.verify_status in graph.BROKEN and plan.error:
            guidance = "\n".join(filter(None, (_after_verify(plan.error.message), guidance)))
        _draft(update, guidance or feedback)
    else:
        for step in steps:
            if event.action == "retry" and _can_resume(step):
                update.resume_after_restart(step, guidance)
                continue
            step.iterations, step.cut_off = 0, False
            if event.action == "continue":
                update.resume(step, guidance)
            else:
                step.fallback = step.continues = None
                update.retry(step, guidance)
        update.unblock()
        if plan.setup_status in graph.BROKEN:
            plan.setup_status = StepStatus.PENDING
        if plan.verify_status in graph.BROKEN:
            plan.verify_status = StepStatus.PENDING
        update.move(PlanStatus.RUNNING, None)


def needs_planner(state: PlanState, event: events.Resolve) -> bool:
    """A retry with no failed step, setup or verify is a retry of the planner."""
    nothing_to_retry = not (event.steps or state.command_is_broken)
    return event.action == "adapt" or (event.action == "retry" and nothing_to_retry)


def _abort(update: PlanUpdate) -> None:
    names = ", ".join(step.id for step in update.state.broken_steps()[:20])
    message = f"These steps did not complete: {names}."
    error = Failure(FailureKind.STEP_FAILED, message, "See their errors.")
    update.move(PlanStatus.FAILED, error if names else update.plan.error)


def _stop_and_end(update: PlanUpdate, reason: RunFailed) -> None:
    """End the plan as soon as its runs have stopped."""
    if update.state.open:
        update.plan.cancelling = True
        update.save()
        update.stop_all(reason)
    elif not update.plan.final:
        _end_stopped(update)


def _end_stopped(update: PlanUpdate) -> None:
    state, plan = update.state, update.plan
    plan.deciding_on = None
    if state.fault:
        update.move(PlanStatus.FAILED, state.fault)
    elif plan.status is PlanStatus.RUNNING and plan.cancelling and state.is_done:
        # The last step completed before the cancel reached it.
        update.move(PlanStatus.COMPLETED, plan.error)
    else:
        update.move(PlanStatus.CANCELLED, plan.error)
