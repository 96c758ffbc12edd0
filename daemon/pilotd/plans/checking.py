"""Checks what a person asks of a plan, before anything changes. Raises RpcError."""

from collections.abc import Sequence
from typing import Literal

from msgspec import UNSET

from pilotd.backends.catalog import Catalog
from pilotd.changes.refusals import require
from pilotd.plans import graph, parameters
from pilotd.plans.state import PlanState
from pilotd.plans.step_work import work_of
from pilotd.runs.registry import Runs
from pilotd.runs.spec import Owner, RunSpec
from pilotd.store.journal import new_id
from pilotd.text import headline
from pilotd.workspaces.inventory import pattern_problem
from pilotd_protocol import (
    Budget,
    ErrorKind,
    Plan,
    PlanCreate,
    PlanResolve,
    PlanStatus,
    RpcError,
    RunKind,
    Step,
    StepStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput, suggestion


def new_plan(params: PlanCreate, owner: Owner, catalog: Catalog) -> Plan:
    """The plan as it begins, before it has steps. `params` has had its arguments filled in."""
    if problem := pattern_problem(leave_out=params.leave_out or (), send=params.send or ()):
        raise RpcError(ErrorKind.INVALID_PARAMS, problem)
    goal = (params.goal or "").strip() or None
    if goal is None and params.steps is None:
        raise RpcError(ErrorKind.INVALID_PARAMS, 'A plan needs a "goal", or "steps".')
    cap = catalog.limits.max_iterations
    if (params.max_iterations or cap) > cap:
        raise RpcError(
            ErrorKind.INVALID_PARAMS,
            f"max_iterations: a plan may lower the cap of {cap}. "
            "Only limits.max_iterations in the daemon's config can raise it.",
        )
    first = params.steps[0].title if params.steps else ""
    plan = Plan(
        id=new_id("plan"),
        title=headline(params.title or goal or first, 200),
        goal=goal,
        status=PlanStatus.DRAFTING,
        profile=None if params.profile is None else catalog.profile(params.profile).name,
        workspace=catalog.path_policy.workspace(params.workspace),
        max_parallel=params.max_parallel,
        max_iterations=params.max_iterations or cap,
        isolation=isolation_of(params),
        leave_out=params.leave_out or [],
        pool=params.pool,
        send=params.send or [],
        notes=params.notes or None,
        autonomy=params.autonomy,
        on_failure=params.on_failure,
        budget=params.budget or Budget(),
        created_at=now(),
        updated_at=now(),
        schedule_id=owner.schedule_id,
        wait_limit=owner.wait_limit,
        review=params.review,
        deliver=params.deliver,
        params=params.params,
        arguments=parameters.values_of(params),
        files=catalog.path_policy.files(params.files),
    )
    if plan.isolation == "none" and (plan.deliver or plan.review):
        key = "deliver" if plan.deliver else "review"
        raise BadInput(f'{key}: it needs a copy, and the plan has isolation = "none".')
    if plan.review is not None:
        catalog.profile(plan.review).backend.require_agent()
    set_commands(plan, params.setup, params.verify)
    return plan


def isolation_of(params: PlanCreate) -> Literal["copy", "none", "per_step"]:
    if params.isolation is not UNSET:
        return params.isolation
    return "per_step" if params.steps is None and params.max_parallel > 1 else "copy"


def set_commands(plan: Plan, setup: str | None, verify: str | None) -> None:
    """None leaves one as it is, and empty text removes it."""
    lines = {"setup": setup, "verify": verify}
    parameters.refuse_in_commands(lines, plan.arguments)
    for key, line in lines.items():
        if problem := graph.line_problem(key, line or None):
            raise graph.invalid_plan(problem.capitalize())
    if setup not in (None, plan.setup):
        plan.setup, plan.setup_status = (setup, StepStatus.PENDING) if setup else (None, None)
    if verify not in (None, plan.verify):
        plan.verify, plan.verify_status = (verify, StepStatus.PENDING) if verify else (None, None)


def require_planner(plan: Plan, catalog: Catalog) -> None:
    catalog.profile(plan.profile).backend.require_agent()


def check_steps(plan: Plan, steps: Sequence[Step], catalog: Catalog, runs: Runs) -> str | None:
    """Check that each step's profile can do its work. Returns the profile that the plan needs."""
    needs_agent = any(graph.needs_agent(step) and step.profile is None for step in steps)
    default = catalog.profile(plan.profile).name if needs_agent else plan.profile
    for step in {(s.profile, s.skill, graph.needs_agent(s)): s for s in steps}.values():
        if not graph.needs_agent(step) and step.profile is None:
            continue
        try:
            spec = RunSpec(
                kind=RunKind.STEP,
                title=step.title,
                work=work_of(plan, step, (), None),
                profile=catalog.profile(step.profile or default),
                owner=Owner(plan_id=plan.id),
                project=plan.workspace,
                workspace=plan.workspace,
            )
            runs.check(spec)
        except RpcError as error:
            raise graph.invalid_plan(f'Step "{step.id}": {error}', [step.id]) from None
    for step in {step.review: step for step in steps if step.review is not None}.values():
        try:
            if plan.isolation == "none":
                raise RpcError(ErrorKind.INVALID_PLAN, 'it needs a diff, and isolation is "none".')
            catalog.profile(step.review).backend.require_agent()
        except RpcError as error:
            raise graph.invalid_plan(f'Step "{step.id}": review: {error}', [step.id]) from None
    return default


def require_at(plan: Plan, action: str, revision: int | None) -> None:
    if revision is not None and revision != plan.revision and not plan.final:
        raise RpcError(
            ErrorKind.STALE_REVISION,
            f"The plan is at revision {plan.revision}, not {revision}. Read it again.",
            revision=plan.revision,
        )
    require(plan, action)


def steps_to_resolve(state: PlanState, params: PlanResolve) -> list[Step]:
    plan, step_id = state.plan, params.step_id
    if params.interaction_id is not None:
        asked = [p for p in plan.pending if p.interaction_id == params.interaction_id]
        if not asked:
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That failure has been dealt with.")
        step_id = step_id or asked[0].step_id
    require(plan, "resolve")
    steps = [step for step in state.broken_steps() if step_id in (None, step.id)]
    if step_id is not None and not steps:
        known = any(step.id == step_id for step in plan.steps)
        failed = suggestion(step_id, (step.id for step in state.broken_steps()))
        raise RpcError(
            ErrorKind.INVALID_STATE if known else ErrorKind.NOT_FOUND,
            f'No failed step has the id "{step_id[:100]}". {failed}',
        )
    if params.action == "continue" and not (steps := [s for s in steps if s.can_continue]):
        raise RpcError(
            ErrorKind.INVALID_STATE,
            "There is no conversation to continue. That takes an agent which can resume one, and a "
            "step that met its cap, reported a failure, or failed its check, review or merge. "
            "Retry instead.",
        )
    return steps
