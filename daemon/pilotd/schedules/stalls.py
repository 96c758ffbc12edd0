"""Warns of scheduled work that would stop at its first edit, with nobody there to answer."""

from pilotd.backends.catalog import Catalog, ResolvedProfile
from pilotd.plans.graph import needs_agent
from pilotd_protocol import Plan, RunStart


def of_run(run: RunStart, catalog: Catalog) -> list[str]:
    profile = catalog.profile(run.profile)
    remedy = 'Use a profile with the autonomy "edit", or make it a contained chat in a copy.'
    return [_warning(profile, remedy)] if _asks_before_edits(profile) and not run.autonomy else []


def of_plan(plan: Plan, catalog: Catalog) -> list[str]:
    names = {step.profile or plan.profile for step in plan.steps if needs_agent(step)}
    profiles = [catalog.profile(name) for name in (names if plan.steps else [plan.profile])]
    remedy = 'Give the plan the autonomy "contained", or use a profile that may edit.'
    asking = [] if plan.autonomy else filter(_asks_before_edits, profiles)
    return sorted(_warning(profile, remedy) for profile in asking)


def _asks_before_edits(profile: ResolvedProfile) -> bool:
    return profile.backend.runs_in_sandbox and profile.rules.autonomy == "ask"


def _warning(profile: ResolvedProfile, remedy: str) -> str:
    return (
        f'The profile "{profile.name}" asks before each edit that no rule or grant allows, so this '
        f"work will wait for a person at its first. {remedy}"
    )
