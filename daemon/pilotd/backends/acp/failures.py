"""What an agent's error means. Few agents give a provider's status a code of its own."""

import re

from pilotd.errors import RunFailed
from pilotd_protocol import FailureKind

AUTH_REQUIRED = -32000
_UNAUTHORIZED = re.compile(
    r"\b401\b|unauthori[sz]ed|invalid api key|missing environment variable\W+\w*key", re.IGNORECASE
)
_PASSING = re.compile(r"\b(429|50[0234]|529)\b|rate.?limit|overloaded|high demand", re.IGNORECASE)


def agent_failure(
    doing: str, message: str, code: object = None, auth_codes: tuple[int, ...] = ()
) -> RunFailed:
    if code in (AUTH_REQUIRED, *auth_codes) or _UNAUTHORIZED.search(message):
        return RunFailed(
            FailureKind.AUTH_REQUIRED,
            f"The agent is not signed in: {message}",
            "Sign in with `pilotctl auth`, or as the user that runs the daemon.",
        )
    if code in (429, 500, 502, 503) or _PASSING.search(message):
        return RunFailed(
            FailureKind.PROVIDER_ERROR,
            f"The model's provider failed: {message}",
            "Try again later, and check the provider's status and your quota.",
        )
    return RunFailed(
        FailureKind.AGENT_ERROR,
        f"The agent failed at {doing}: {message}",
        "Check the agent's sign-in, model and provider, and read the run's log.",
    )


def protocol_error(message: str) -> RunFailed:
    hint = "Check that the backend's command starts an agent that speaks ACP version 1."
    return RunFailed(FailureKind.PROTOCOL_ERROR, message, hint)
