"""What a plan needs before it can run: its project's defaults, its warnings and its copy."""

import os
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from pilotd.backends.catalog import Catalog
from pilotd.changes import warnings
from pilotd.config import ProfileConfig
from pilotd.config.checking import check_known
from pilotd.placement.interface import Machine, OwnMachine
from pilotd.placement.sandbox_policy import SandboxPolicy, cannot_contain
from pilotd.plans import branch_names
from pilotd.plans.checking import isolation_of
from pilotd.plans.graph import needs_agent, reviewer
from pilotd.pools.promises import PoolPromises
from pilotd.pools.service import Pools
from pilotd.runs.on_pool import needs_copy
from pilotd.workspaces.branching import check_branch_name
from pilotd.workspaces.copies import Copies
from pilotd.workspaces.inventory import Inventory, Selection
from pilotd.workspaces.project_file import ProjectDefaults, read_defaults
from pilotd.workspaces.source import Source
from pilotd_protocol import Copy, Plan, PlanCreate, RpcError, StepSpec
from pilotd_protocol.decoding import BadInput

# Those of a plan's runs, by name. None stands for a command that has none.
_Profiles = dict[str | None, ProfileConfig]


class Preparation:
    def __init__(
        self, catalog: Catalog, placement: OwnMachine, pools: Pools, copies: Copies
    ) -> None:
        self._catalog = catalog
        self._placement = placement
        self._pools = pools
        self._copies = copies

    def with_defaults(self, params: PlanCreate) -> PlanCreate:
        """What the plan leaves open is filled in from the project's file, as it is now."""
        defaults = msgspec.structs.asdict(self._defaults(params))
        open_ = {key: value for key, value in defaults.items() if getattr(params, key) is None}
        return msgspec.structs.replace(params, isolation=isolation_of(params), **open_)

    def warn_of_unused_defaults(self, plan: Plan, params: PlanCreate) -> None:
        """For steps that were approved with their schedule, before the file said this."""
        with suppress(BadInput, RpcError):
            defaults = msgspec.structs.asdict(self._defaults(params))
            keys = [k for k, v in defaults.items() if v is not None and v != getattr(params, k)]
            text = f" names another {' and '.join(keys)} than the schedule, which is not used."
            warnings.update(plan, {warnings.Topic.PROJECT_FILE: text if keys else None})

    def review_steps(self, plan: Plan) -> None:
        """Bring up to date what a person is told with a revision."""
        profiles = self._profiles(plan, plan.steps)
        all_rules = self._with_fallbacks(plan, profiles)
        told = warnings.about_sandbox(self._no_sandbox_because(all_rules))
        limited = {rules.pool for rules in all_rules if rules.memory_limit or rules.process_limit}
        told |= warnings.about_limits(self._placement.limits_problem() if None in limited else None)
        writable = os.access(plan.workspace, os.W_OK)
        told |= warnings.about_unwritable(plan, None if writable else plan.workspace)
        warnings.update(plan, told | warnings.about_steps(plan))
        contained = [rules.autonomy == "contained" for rules in profiles.values()]
        # What has run contained may have left code that a later command would run.
        ran_contained = plan.contained and bool(plan.approvals or plan.parent_id)
        plan.contained = ran_contained or bool(plan.autonomy) or any(contained)
        is_new = not (plan.autonomy or all(contained))
        plan.can_contain = is_new and self._obstacle_to_containment(plan, profiles) is None
        plan.pools = self.pools_of(plan)
        shortfalls = {
            pool: PoolPromises(config).shortfalls(
                contained=plan.contained or plan.can_contain, limited=pool in limited
            )
            for pool in plan.pools
            if (config := self._catalog.config.pools.get(pool))
        }
        warnings.update(plan, warnings.about_pools(shortfalls))

    def pools_of(self, plan: Plan) -> list[str]:
        all_rules = self._with_fallbacks(plan, self._profiles(plan, plan.steps))
        return sorted({rules.pool for rules in all_rules if rules.pool})

    def check_containment(
        self, plan: Plan, steps: Sequence[StepSpec], autonomy: str | None = None
    ) -> bool:
        """Whether a plan with these steps is contained. Raises RpcError if it cannot run so."""
        profiles = self._profiles(plan, steps)
        for pool in filter(None, {plan.pool, *(rules.pool for rules in profiles.values())}):
            self._pools.config_of(pool)
            if plan.isolation == "none":
                raise needs_copy(pool)
        wanted = "contained" in (autonomy, plan.autonomy, *(p.autonomy for p in profiles.values()))
        if wanted and (obstacle := self._obstacle_to_containment(plan, profiles)):
            raise cannot_contain(obstacle)
        return wanted

    def selection(self, plan: Plan, steps: Sequence[StepSpec]) -> Selection:
        profiles = self._with_fallbacks(plan, self._profiles(plan, steps))
        reason = self._no_sandbox_because(profiles)
        denied = list(dict.fromkeys(path for rules in profiles for path in rules.deny_paths))
        return Selection(
            leave_out=plan.leave_out, deny_paths=denied, sandboxed=not reason, send=plan.send
        )

    async def survey(self, plan: Plan, steps: Sequence[StepSpec]) -> tuple[Source, Inventory]:
        """Refuses a folder that cannot be copied, and warns of what its copy would lack."""
        source, inventory = await self._copies.survey(plan.workspace, self.selection(plan, steps))
        warnings.update(plan, warnings.about_copy(inventory, source.prefix))
        if any(rules.pool for rules in self._profiles(plan, steps).values()):
            warnings.update(plan, warnings.about_staying(plan, inventory, source.prefix))
        await self.check_delivery(plan, source)
        return source, inventory

    async def check_delivery(self, plan: Plan, source: Source) -> None:
        """Refuses now what could not be delivered later, and warns of a branch that is taken."""
        if plan.deliver is None:
            return
        if not source.is_repository:
            raise BadInput("deliver: the folder is not in a git repository.")
        if plan.deliver.to is not None:
            check_known("deliver.to", plan.deliver.to, self._catalog.config.deliveries)
        git, branch = (
            self._copies.git.within(source.root),
            branch_names.filled(plan.deliver.branch, plan),
        )
        await check_branch_name(git, branch)
        taken = not plan.parent_id and await git.optional(
            "rev-parse", "-q", "--verify", f"refs/heads/{branch}"
        )
        text = f': the branch "{branch}" exists. Put {{date}} or {{plan}} in its name.'
        warnings.update(plan, {warnings.Topic.DELIVERY: text if taken else None})

    async def make_copy(self, plan: Plan, steps: Sequence[StepSpec]) -> Copy:
        return await self._copies.make(plan.id, *await self.survey(plan, steps))

    def _defaults(self, params: PlanCreate) -> ProjectDefaults:
        path_policy = self._catalog.path_policy
        return read_defaults(path_policy.workspace(params.workspace), path_policy)

    def _profiles(self, plan: Plan, steps: Sequence[StepSpec]) -> _Profiles:
        agents = plan.profile or self._catalog.default()
        names = {s.profile or (agents if needs_agent(s) else plan.profile) for s in steps}
        names = (names or {agents}) | ({plan.profile} if plan.setup or plan.verify else set())
        names |= {reviewer(plan, step) for step in steps} - {None}
        return {name: self._rules(plan, name) for name in sorted(names, key=str)}

    def _rules(self, plan: Plan, name: str | None) -> ProfileConfig:
        """With the pool that its runs would use."""
        rules = self._catalog.rules(name)
        backend = self._catalog.backends.get(rules.backend or name or "")
        moves = plan.pool and (backend is None or backend.runs_in_sandbox)
        return msgspec.structs.replace(rules, pool=plan.pool) if moves else rules

    def _with_fallbacks(self, plan: Plan, profiles: _Profiles) -> list[ProfileConfig]:
        """The copy must suit a fallback's rules too."""
        others = {name for rules in profiles.values() for name in rules.fallback} - profiles.keys()
        return [*profiles.values(), *(self._rules(plan, name) for name in sorted(others))]

    def _obstacle_to_containment(self, plan: Plan, profiles: _Profiles) -> str | None:
        if plan.isolation == "none":
            return 'it needs a copy, and the plan has isolation = "none"'
        for name, rules in profiles.items():
            backend = self._catalog.backends.get(rules.backend or name or "")
            if backend is not None and not backend.runs_in_sandbox:
                return f'the backend "{backend.name}" works on a server, outside the sandbox'
            machine = self._machine(rules)
            policy = SandboxPolicy.of(rules, machine)
            if obstacle := policy.obstacle_to_containment(plan.workspace, machine):
                return obstacle
        return None

    def _no_sandbox_because(self, profiles: list[ProfileConfig]) -> str | None:
        reasons = (SandboxPolicy.of(rules, self._machine(rules)).reason for rules in profiles)
        return next(filter(None, reasons), None)

    def _machine(self, rules: ProfileConfig) -> Machine:
        """A pool that has left the config fails the run, not the reading of its plan."""
        return self._pools.machine(rules.pool if rules.pool in self._catalog.config.pools else None)
