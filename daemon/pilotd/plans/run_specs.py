"""From an attempt to the run that carries it out."""

from functools import partial
from pathlib import Path

from pilotd.backends.catalog import Catalog
from pilotd.plans import graph, planner, step_work, triage
from pilotd.plans.state import Attempt, Phase, PlanState
from pilotd.runs.spec import Command, Owner, RunSpec
from pilotd.store.journal import new_id
from pilotd.workspaces.access import CopyAccess
from pilotd_protocol import RunKind, StepStatus


def spec_of(
    attempt: Attempt, state: PlanState, catalog: Catalog, copy: CopyAccess | None
) -> RunSpec:
    """Raises RpcError if its profile is gone."""
    plan = state.plan
    step = state.step_of(attempt) if attempt.phase is Phase.STEP else None
    name = (step and (step.fallback or step.profile)) or plan.profile
    by_agent = graph.needs_agent(step) if step else attempt.phase in (Phase.DRAFT, Phase.JUDGE)
    profile = catalog.profile(name) if by_agent or name is not None else None
    spec = partial(
        RunSpec,
        id=attempt.run_id or new_id("run"),
        profile=profile,
        owner=Owner(
            plan_id=plan.id,
            step_id=step.id if step else None,
            schedule_id=plan.schedule_id,
            wait_limit=plan.wait_limit,
        ),
        project=plan.workspace,
        workspace=str(Path(copy.tree, plan.copy.prefix)) if copy and plan.copy else plan.workspace,
        copy=copy,
        variables=plan.arguments,
        files=plan.files if by_agent else [],
        delay=attempt.delay,
        in_contained_plan=plan.contained,
        works_unasked=plan.autonomy == "contained",
        plans_pool=plan.pool,
        setup=plan.setup if plan.setup_status is StepStatus.COMPLETED else None,
        leave_out=plan.leave_out,
    )
    if step is not None:
        rounds = max(0, state.cap - step.iterations) if by_agent else None
        work = step_work.work_of(plan, step, state.graph.dependencies(step), rounds)
        return spec(
            kind=RunKind.STEP,
            title=step.title,
            work=work,
            check=step.check,
            max_iterations=rounds,
            continues=step.continues,
            may_begin_anew=step.cut_off,
        )
    if attempt.phase is Phase.VERIFY:
        title = f"Verify: {plan.title}"
        return spec(kind=RunKind.VERIFY, title=title, work=Command(plan.verify or ""))
    if profile is None or not by_agent:
        title = f"Set up: {plan.title}"
        return spec(kind=RunKind.SETUP, title=title, work=Command(plan.setup or ""))
    rounds = profile.limits.max_iterations
    if attempt.phase is Phase.DRAFT:
        title, task = f"Plan: {plan.title}", planner.task(plan, rounds)
    else:
        judged = state.step_of(attempt)
        task = triage.task(plan, judged, state.cap, state.no_retry_because(judged))
        title = f"After a failure: {judged.title}"
    return spec(kind=RunKind.PLANNER, title=title, work=task, max_iterations=rounds)
