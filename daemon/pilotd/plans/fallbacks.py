"""Which profile takes a step whose own provider is out."""

from contextlib import suppress
from dataclasses import replace

from pilotd.backends.catalog import Catalog, ResolvedProfile
from pilotd.errors import PROVIDER_OUT
from pilotd.plans.graph import needs_agent
from pilotd.plans.state import Result
from pilotd.runs.registry import Runs
from pilotd.runs.spec import RunSpec
from pilotd_protocol import Plan, RpcError, Step
from pilotd_protocol.decoding import BadInput


class Fallbacks:
    def __init__(self, plan: Plan, catalog: Catalog, runs: Runs) -> None:
        self._plan = plan
        self._catalog = catalog
        self._runs = runs

    def at_start(self, step: Step, spec: RunSpec) -> ResolvedProfile | None:
        """The profile to use in place of the spec's, if that would have to wait for a limit."""
        limited = spec.profile is not None and spec.profile.backend.slots.limit
        return (
            self._next(step, spec) if limited and needs_agent(step) and not step.continues else None
        )

    def after(self, step: Step, spec: RunSpec, result: Result) -> Result:
        """Add the ways past a provider that is out to an attempt's result."""
        if result.error is None or result.error.kind not in PROVIDER_OUT:
            return result
        limits = (profile.backend.slots.limit for profile in self._chain(step))
        resets = [result.error.retry_at, *(limit.retry_at for limit in limits if limit)]
        following = self._next(step, spec)
        return replace(
            result,
            fallback=following.name if following else None,
            retry_at=min(filter(None, resets), default=None),
        )

    def _chain(self, step: Step) -> list[ResolvedProfile]:
        name = step.profile or self._plan.profile
        try:
            return [self._catalog.profile(name), *self._catalog.fallbacks(name)]
        except RpcError:
            return []

    def _next(self, step: Step, spec: RunSpec) -> ResolvedProfile | None:
        """The first profile after the spec's that can do the work now."""
        chain = self._chain(step)
        names, current = [profile.name for profile in chain], spec.required_profile.name
        for profile in chain[names.index(current) + 1 :] if current in names else ():
            with suppress(RpcError, BadInput):
                self._runs.check(replace(spec, profile=profile))
                if profile.backend.slots.limit is None:
                    return profile
        return None
