"""What an agent's error means.

Codes and fields say which kinds it can be. Words only choose among those, since providers share
one status between a rate limit and an empty account, for example. A number in a message is never
taken for a status.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from pilotd.backends.presets.preset import Dialect
from pilotd.backends.reset_times import reset_time
from pilotd.errors import RunFailed
from pilotd.text import plain
from pilotd_protocol import FailureKind as Kind
from pilotd_protocol.base import now

AUTH_REQUIRED = -32000
_MAX_VALUES, _MESSAGE_CHARS = 500, 2000

# The last of each is what it is when no words say otherwise.
_AUTH = (Kind.AUTH_REQUIRED,)
_LIMITS = (Kind.USAGE_LIMIT, Kind.NO_CREDIT, Kind.RATE_LIMITED)
_OUTAGES = (Kind.PROVIDER_OVERLOADED, Kind.PROVIDER_ERROR)
_BAD_REQUESTS = (*_AUTH, Kind.CONTEXT_OVERFLOW, Kind.USAGE_LIMIT, Kind.NO_CREDIT, Kind.AGENT_ERROR)
_ANY = (*_BAD_REQUESTS[:-1], Kind.RATE_LIMITED, *_OUTAGES, Kind.AGENT_ERROR)

# By the names that providers and agents use, without case or punctuation. The first that is found
# counts, so the narrow ones come first.
_BY_NAME = {
    "authenticationerror authenticationfailed invalidapikey apikeyinvalid unauthenticated "
    "unauthorized providerautherror": _AUTH,
    "contextlengthexceeded contextwindowexceeded contextoverflowerror exceedcontextsizeerror": (
        Kind.CONTEXT_OVERFLOW,
    ),
    "billingerror insufficientquota creditbalanceexhausted arrearage": (Kind.NO_CREDIT,),
    "usagelimitreached quotaexhausted enforcedspendlimitreached": (Kind.USAGE_LIMIT,),
    "usagelimitexceeded": (Kind.USAGE_LIMIT, Kind.NO_CREDIT, Kind.USAGE_LIMIT),
    "overloaded overloadederror serverisoverloaded serveroverloaded": (Kind.PROVIDER_OVERLOADED,),
    "ratelimitexceeded slowdown": (Kind.RATE_LIMITED,),
}
_BY_STATUS = {
    400: _BAD_REQUESTS,
    401: _AUTH,
    402: (Kind.NO_CREDIT,),
    403: (*_AUTH, Kind.USAGE_LIMIT, Kind.NO_CREDIT, Kind.AGENT_ERROR),
    413: (Kind.CONTEXT_OVERFLOW,),
    429: _LIMITS,
    **dict.fromkeys((408, 500, 502, 504), _OUTAGES),
    **dict.fromkeys((503, 529), (Kind.PROVIDER_OVERLOADED,)),
    # Mistral Vibe's own codes.
    -31001: _LIMITS,
    -31004: (Kind.CONTEXT_OVERFLOW,),
}
_BY_BROAD_NAME = {
    "ratelimit ratelimited ratelimiterror resourceexhausted": _LIMITS,
    "servererror internalservererror responsestreamdisconnected": _OUTAGES,
    "invalidrequest invalidrequesterror badrequest": _BAD_REQUESTS,
}
_NAME_KEYS = ("type", "code", "status", "reason", "category", "error", "errorKind", "errorName")
_STATUS_KEY = re.compile(r"code|(error_?|http_?)?status(_?code)?", re.IGNORECASE)
# Google names the quota that was met, and words all of them alike.
_BY_QUOTA = {"PerDay": (Kind.USAGE_LIMIT,), "PerMinute": (Kind.RATE_LIMITED,)}
# Words in a path, or about the machine or another server, say nothing of the provider.
_NOT_THE_PROVIDER = re.compile(r"(?<![\w:/])[.~]*/[^\s'\"]+|(?i:disk quota|MCP server.*)")

_REFUSED_KEY = (
    r"(invalid|incorrect|expired|revoked) (x-)?api.?key"
    r"|(api.?key|(oauth|access|refresh) token)\b.{0,40}\b(not valid|invalid|expired|revoked|leaked)"
)
_WORDS = {
    Kind.AUTH_REQUIRED: rf"{_REFUSED_KEY}|\bunauthori[sz]ed\b|not (logged|signed) in"
    r"|no auth\w* credentials|missing environment variable\W+\w*key",
    Kind.CONTEXT_OVERFLOW: r"context (length|window|limit|size)|(prompt|input) is too long"
    r"|token count.{0,40}exceeds|(maximum|range of) (prompt|input) length",
    Kind.USAGE_LIMIT: r"usage limit|hit your (\w+ )?limit|quota will reset|daily quota"
    r"|(hour|daily|weekly|monthly|session) limit reached|out of (extra )?usage|spending cap",
    Kind.NO_CREDIT: r"credit balance|credits are depleted|insufficient (credits|balance|funds)"
    r"|out of credits|requires more credits|plan and billing(?!.*retry (in|after))",
    Kind.RATE_LIMITED: r"rate.?limit(?!er)|too many requests|resource.{0,12}exhausted|\bquota\b",
    Kind.PROVIDER_OVERLOADED: r"overloaded|high demand|at capacity",
    Kind.PROVIDER_ERROR: r"internal server error|bad gateway|service unavailable|gateway time",
}
_ADVICE = {
    Kind.NO_CREDIT: (
        "The account with the model's provider has no credit left",
        "Add credit there, or use another profile.",
    ),
    Kind.USAGE_LIMIT: (
        "The account has reached its usage limit",
        "Wait for the limit to reset, raise it, or give the profile a fallback.",
    ),
    Kind.RATE_LIMITED: (
        "The model's provider is limiting the rate of requests",
        "Try again later. If it happens often, lower the backend's max_runs.",
    ),
    Kind.CONTEXT_OVERFLOW: (
        "The conversation does not fit the model's context",
        "Split the work, attach less, or choose a model with a larger context.",
    ),
    Kind.PROVIDER_OVERLOADED: (
        "The model's provider is overloaded",
        "Try again later, or choose another model.",
    ),
    Kind.PROVIDER_ERROR: (
        "The model's provider failed",
        "Try again later, and check the provider's status.",
    ),
}
_SIGN_IN = "Sign in with `pilotctl auth`, or as the user that runs the daemon."


@dataclass(frozen=True)
class AgentError:
    """An error as an agent reports it. Any of the three may be of any shape."""

    message: Any = None
    code: Any = None
    data: Any = None


def agent_failure(doing: str, error: AgentError, dialect: Dialect | None = None) -> RunFailed:
    values = _values_in({"code": error.code, "message": error.message, "data": error.data})
    text, dialect = _text_of(values), dialect or Dialect()
    if dialect.status_in_details and (status := re.match(r"(\d{3}) ", text)):
        values.append(("status", int(status[1])))
    is_auth = error.code in (AUTH_REQUIRED, *dialect.auth_codes)
    kinds = _AUTH if is_auth else _possible_kinds(values)
    words = _NOT_THE_PROVIDER.sub("", text)
    fitting = (kind for kind in kinds[:-1] if re.search(_WORDS[kind], words, re.I | re.S))
    kind = next(fitting, kinds[-1])
    if kind is Kind.AUTH_REQUIRED:
        refused = 401 in _statuses(values) or re.search(_REFUSED_KEY, text, re.I)
        what = "The model's provider refused the key" if refused else "The agent is not signed in"
        return RunFailed(kind, f"{what}: {text}", _SIGN_IN)
    if kind is Kind.AGENT_ERROR:
        hint = "Read the run's log, and check the agent's model and settings."
        return RunFailed(kind, f"The agent failed at {doing}: {text}", hint)
    what, hint = _ADVICE[kind]
    resets = kind not in (Kind.NO_CREDIT, Kind.CONTEXT_OVERFLOW)
    retry_at = reset_time(dict(values), text, now()) if resets else None
    return RunFailed(kind, f"{what}: {text}", hint, retry_at)


def protocol_error(message: str) -> RunFailed:
    hint = "Check that the backend's command starts an agent that speaks ACP version 1."
    return RunFailed(Kind.PROTOCOL_ERROR, message, hint)


def _values_in(error: dict[str, Any]) -> list[tuple[str, Any]]:
    """Each key and value at any depth, outermost first. JSON inside a text is opened too."""
    found = list(error.items())
    for place, (key, value) in enumerate(found):
        if len(found) > _MAX_VALUES:
            break
        if isinstance(value, str) and (start := value.find("{", 0, 200)) >= 0:
            with suppress(msgspec.DecodeError, RecursionError):
                value = msgspec.json.decode(value[start : value.rfind("}") + 1])
                found[place] = key, value if any(_texts_under(value)) else found[place][1]
        if isinstance(value, dict):
            found += list(value.items())[:_MAX_VALUES]
        elif isinstance(value, list):
            found += [(key, inner) for inner in value[:_MAX_VALUES]]
    return found


def _texts_under(value: Any) -> list[Any]:
    return [value.get("message"), value.get("error")] if isinstance(value, dict) else []


def _text_of(values: list[tuple[str, Any]]) -> str:
    keys = ("message", "data", "details", "detail", "additionalDetails")
    texts = (plain(v[:_MESSAGE_CHARS]) for key, v in values if key in keys and isinstance(v, str))
    # Agents put this before any error, or in place of one that is in their data.
    said = dict.fromkeys(text.removeprefix("Internal error").strip(": \n") for text in texts)
    return ": ".join(filter(None, said))[:_MESSAGE_CHARS] or "no reason given"


def _statuses(values: list[tuple[str, Any]]) -> list[int]:
    named = (value for key, value in values if _STATUS_KEY.fullmatch(key))
    plain_values = (str(value) for value in named if isinstance(value, int | str))
    return [int(text) for text in plain_values if re.fullmatch(r"-?[0-9]{3,5}", text)]


def _possible_kinds(values: list[tuple[str, Any]]) -> tuple[Kind, ...]:
    names = {value for key, value in values if key in _NAME_KEYS and isinstance(value, str)}
    for key, value in values:
        # It is a name, or a table with a name as its key.
        if key == "codexErrorInfo" and isinstance(value, str | dict):
            names.update([value] if isinstance(value, str) else value)
    names = {re.sub("[^a-z]", "", name[:100].lower()) for name in names}
    found = [kinds for known, kinds in _BY_NAME.items() if names & set(known.split())]
    quotas = " ".join(str(value) for key, value in values if key == "quotaId")
    found += [kinds for span, kinds in _BY_QUOTA.items() if span in quotas]
    found += [_BY_STATUS[status] for status in _statuses(values) if status in _BY_STATUS]
    found += [kinds for known, kinds in _BY_BROAD_NAME.items() if names & set(known.split())]
    # Only in this spelling, since opencode names every error of a provider's "APIError".
    found += [_OUTAGES] if ("type", "api_error") in values else []
    return found[0] if found else _ANY
