"""Which profile takes a step whose own provider is out, or when to try again."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from pilotd.backends.catalog import Catalog, ResolvedProfile
from pilotd.errors import PROVIDER_OUT
from pilotd.plans.graph import needs_agent
from pilotd.plans.state import Result
from pilotd.plans.triage import MAX_ATTEMPTS, PASSING_FAULTS
from pilotd.runs.registry import Runs
from pilotd.runs.spec import RunSpec
from pilotd_protocol import FailureKind, Plan, RpcError, Step
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

# A fallback that fails so has done no work, and is as good as out.
_CANNOT_START = {
    FailureKind.START_FAILED,
    FailureKind.STARTUP_TIMEOUT,
    FailureKind.SANDBOX_UNAVAILABLE,
    FailureKind.PROTOCOL_ERROR,
    FailureKind.AUTH_REQUIRED,
}


class Fallbacks:
    def __init__(self, plan: Plan, catalog: Catalog, runs: Runs) -> None:
        self._plan = plan
        self._catalog = catalog
        self._runs = runs
        # How each profile has been out, by step and profile. A restart forgets it.
        self._outages: defaultdict[tuple[str, str], list[FailureKind]] = defaultdict(list)

    def at_start(self, step: Step, spec: RunSpec) -> ResolvedProfile | None:
        """The profile to use in place of the spec's, if that would have to wait for a limit."""
        limited = spec.profile is not None and spec.profile.backend.slots.limit
        can_move = needs_agent(step) and not step.continues
        return self._next(step, spec) if limited and can_move else None

    def after(self, step: Step, spec: RunSpec, result: Result) -> Result:
        """Add the ways past a provider that is out to an attempt's result."""
        error = result.error
        if error is None or not (
            error.kind in PROVIDER_OUT or (step.fallback and error.kind in _CANNOT_START)
        ):
            return result
        if error.retry_at is None:
            self._outages[step.id, spec.required_profile.name].append(error.kind)
        chain, following = self._chain(step), self._next(step, spec)
        limits = (profile.backend.slots.limit for profile in chain)
        times = [error.retry_at, *(limit.retry_at for limit in limits if limit)]
        # Otherwise this is an ordinary passing fault, and is retried as one.
        if any(times) or error.kind not in PASSING_FAULTS:
            times += (self._next_try(step, profile) for profile in chain)
        return replace(
            result,
            fallback=following.name if following else None,
            retry_at=min(filter(None, times), default=None),
        )

    def uses(self, step: Step, backend: str) -> bool:
        return any(profile.backend.name == backend for profile in self._chain(step))

    def _next_try(self, step: Step, profile: ResolvedProfile) -> datetime | None:
        """When to try a profile again that has set no limit, if that is worth doing."""
        outages = self._outages[step.id, profile.name]
        lasting = outages and (outages[-1] not in PASSING_FAULTS or len(outages) >= MAX_ATTEMPTS)
        if profile.backend.slots.limit or lasting or not outages:
            return None
        return now() + timedelta(
            seconds=profile.limits.provider_retry_delay * 4 ** len(outages[1:])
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
                self._runs.check_profile(replace(spec, profile=profile))
                if profile.backend.slots.limit is None:
                    return profile
        return None
