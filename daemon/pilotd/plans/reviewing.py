"""A second opinion: another profile's agent reads a step's diff, and accepts it or not."""

from dataclasses import replace
from typing import Literal

import anyio
import anyio.abc
import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.errors import PROVIDER_OUT, RunFailed, cancelled_by
from pilotd.plans import graph, planner
from pilotd.plans.record import PlanRecord
from pilotd.plans.triage import MAX_ATTEMPTS, PASSING_FAULTS
from pilotd.runs.answers import Contract
from pilotd.runs.record import RunListener
from pilotd.runs.registry import Runs
from pilotd.runs.spec import RunSpec, Task
from pilotd.store.journal import new_id
from pilotd.text import plain
from pilotd.workspaces.patches import Piece
from pilotd_protocol import FailureKind, Plan, Review, RpcError, Run, RunKind, Step
from pilotd_protocol.decoding import BadInput, convert

_PATCH_CHARS, _FINDINGS_CHARS, _FILES_NAMED, _REVIEWS_KEPT = 100_000, 8000, 200, 10
_FORM = (
    "End your answer with one JSON object of this form:\n"
    '{"verdict": <"accept" or "revise">, "findings": <for revise: each fault, with its file and '
    "line, and what to do about it. For accept: what you checked, in a sentence>}"
)


class _Answer(msgspec.Struct):
    verdict: Literal["accept", "revise"]
    findings: str | list[str] | None = None


class Reviewer:
    def __init__(
        self,
        record: PlanRecord,
        runs: Runs,
        catalog: Catalog,
        tasks: anyio.abc.TaskGroup,
        listener: RunListener,
    ) -> None:
        self._record = record
        self._plan = record.plan
        self._runs = runs
        self._catalog = catalog
        self._tasks = tasks
        self._listener = listener

    async def review(self, step: Step, of_step: RunSpec, diff: Piece) -> Review:
        """It is added to the step's reviews. Raises RunFailed if no verdict is to be had."""
        name = graph.reviewer(self._plan, step) or ""
        claim = self._runs.live[of_step.id].record.run.result
        try:
            run = await self._until_answered(self._spec(name, step, of_step, diff, claim))
            cause = run.error and f"{run.error.message} {run.error.hint} ({run.id})"
        except RpcError as error:
            cause = error.message
        if cause:
            hint = "Mend the cause, then continue or retry the step."
            raise RunFailed(
                FailureKind.REVIEW_FAILED, f'The review by "{name}" failed: {cause}', hint
            )
        answer = msgspec.convert(run.result, _Answer)
        review = Review(
            run_id=run.id,
            profile=run.profile or name,
            accepted=answer.verdict == "accept",
            findings=plain(str(answer.findings or ""))[:_FINDINGS_CHARS],
        )
        self._record.set_reviews(step, [*step.reviews, review][-_REVIEWS_KEPT:])
        return review

    def _spec(self, name: str, step: Step, of_step: RunSpec, diff: Piece, claim: object) -> RunSpec:
        profile = self._catalog.profile(name)
        rounds = profile.limits.max_iterations
        return replace(
            of_step,
            kind=RunKind.REVIEW,
            title=f"Review: {step.title}",
            work=Task(_prompt(self._plan, step, diff, claim, rounds), Contract(_FORM, _parse)),
            profile=profile,
            max_iterations=rounds,
            files=self._plan.files,
            check=None,
            supervisor=None,
            continues=None,
        )

    async def _until_answered(self, spec: RunSpec) -> Run:
        """A passing fault is retried as a planner's would be. A limit queues the next run."""
        delay = 0.0
        for number in range(MAX_ATTEMPTS if self._plan.on_failure == "auto" else 1):
            run = await self._carry_out(replace(spec, id=new_id("run"), delay=delay))
            if not run.error or not (run.error.kind in PASSING_FAULTS or run.error.retry_at):
                break
            waits = run.error.kind in PROVIDER_OUT and not run.error.retry_at
            delay = self._record.state.retry_delay * 4**number if waits else 0
        return run

    async def _carry_out(self, spec: RunSpec) -> Run:
        executor, ended = self._runs.create(spec, self._listener), anyio.Event()

        async def carry_out() -> None:
            try:
                await self._runs.carry_out(executor)
            finally:
                ended.set()

        self._tasks.start_soon(carry_out, name=spec.id)
        try:
            await ended.wait()
        finally:
            # The step must not end before its review has.
            if not ended.is_set():
                executor.record.stop(cancelled_by("the end of its step"))
            with anyio.CancelScope(shield=True):
                await ended.wait()
        return executor.record.run


def _parse(value: object) -> _Answer:
    answer = convert(value, _Answer)
    if isinstance(answer.findings, list):
        answer.findings = "\n".join(answer.findings)
    if answer.verdict == "revise" and not (answer.findings or "").strip():
        raise BadInput('"findings" must say what to change.')
    return answer


def _prompt(plan: Plan, step: Step, diff: Piece, claim: object, rounds: int) -> str:
    summary = claim.get("summary") if isinstance(claim, dict) else None
    work = step.command or step.instruction or ""
    earlier = step.reviews[-1] if step.reviews and not step.reviews[-1].accepted else None
    names = ", ".join(file.path for file in diff.files[:_FILES_NAMED])
    cut = diff.next_offset is not None or len(diff.text) > _PATCH_CHARS
    parts = [
        "You are the reviewer of one step of a larger piece of work. Its changes are in the "
        f"working folder, and in the diff below. {planner.powers(plan)} You have at most {rounds} "
        "rounds of tool calls. Accept the step if it does what it was asked, correctly. Send it "
        "back only for a fault that matters: not for taste, nor for other steps' work.",
        plan.goal and f"The overall goal:\n{plan.goal}",
        plan.notes and f"What is known about the project:\n{plan.notes}",
        f"The step ({step.id}): {step.title}\n{work}".rstrip(),
        summary and f"What it reports:\n{summary}",
        step.check and f"This check has passed:\n{step.check}",
        earlier and f"The last review found this. See whether it is mended:\n{earlier.findings}",
        cut and f"The diff is cut short, so read the rest in these files: {names}",
        f"The diff:\n{diff.text[:_PATCH_CHARS]}" if diff.text else "The step has changed no file.",
    ]
    return "\n\n".join(str(part) for part in parts if part)
