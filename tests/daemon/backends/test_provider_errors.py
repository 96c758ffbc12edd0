"""Agents' errors are classed by their structure first, and by their words last."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from pilotd.backends.acp.failures import AgentError, agent_failure
from pilotd.backends.reset_times import reset_time
from tests.support.daemon import LIKE_VIBE
from tests.support.provider_errors import HINTS, KINDS, errors_of

NOW = datetime(2030, 12, 26, 20, 0, 30, tzinfo=UTC)


def classed(message, code=-32603, data=None):
    return agent_failure("its turn", AgentError(message, code, data)).failure


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google"])
@pytest.mark.parametrize("case", KINDS)
def test_each_providers_error_has_its_kind_as_a_body_and_as_bare_words(provider, case):
    reply = errors_of(provider)[case]
    whole = classed(f"API Error: {json.dumps(reply['body'])}", reply["status"])
    words = reply["body"]["error"]["message"]
    assert whole.kind == classed(words).kind == KINDS[case]
    assert whole.message.endswith(f": {words}")
    assert [name for name, advice in HINTS.items() if advice in whole.hint] == [case]
    if seconds := reply.get("resets_in"):
        assert abs((whole.retry_at - datetime.now(UTC)).total_seconds() - seconds) < 90
    else:
        assert whole.retry_at is None


@pytest.mark.parametrize(
    "message",
    [
        *("Wrote 401 lines", "429 files are too many", "Line 500: expected 503", "HTTP 401"),
        *("EDQUOT: disk quota exceeded", "Bad quotation mark", "No '/src/rate-limit/a.md'"),
        *("MCP server github: 401 Unauthorized", "Cannot read /srv/unauthorized.html"),
    ],
)
def test_a_number_or_a_word_about_something_else_says_nothing_of_the_provider(message):
    failure = classed(message)
    assert failure.kind == "agent_error" and "sign" not in failure.hint


@pytest.mark.parametrize(
    ("message", "code", "data", "kind"),
    [
        ("Unauthorized: rate limit", 529, None, "provider_overloaded"),
        ("Overloaded", -32603, {"errorKind": "billing_error"}, "no_credit"),
        ("The rate limit module is broken", 400, None, "agent_error"),
        ("Over the maximum context length by 429", -32603, None, "context_overflow"),
        ("Odd", 502, None, "provider_error"),
        ("Odd", -32603, {"codexErrorInfo": {"x": {"httpStatusCode": 429}}}, "rate_limited"),
        (None, [1], {"codexErrorInfo": "contextWindowExceeded"}, "context_overflow"),
        ({"a": [None]}, {}, 5, "agent_error"),
        ("Check your plan and billing", 429, {"quotaId": "RequestsPerMinute"}, "rate_limited"),
        ("Please retry in 33s", 429, {"quotaId": "RequestsPerDay"}, "usage_limit"),
        ("Odd", -32603, {"status": "429"}, "rate_limited"),
        ("Odd", -32603, {"http_status": 401}, "auth_required"),
        ("Odd", -32603, {"type": "api_error"}, "provider_error"),
        ("Incorrect API key provided", -32603, {"errorName": "APIError"}, "auth_required"),
        ("Request timed out", 408, None, "provider_error"),
        ("OAuth token has been revoked", 403, None, "auth_required"),
        ("This model is not for your region", 403, None, "agent_error"),
        ("Input is too long for requested model", 400, None, "context_overflow"),
        ("input length and max_tokens exceed context limit", 400, None, "context_overflow"),
        ("5-hour limit reached, resets 3am", -32603, None, "usage_limit"),
    ],
)
def test_structure_counts_before_words(message, code, data, kind):
    assert classed(message, code, data).kind == kind


def test_codexs_usage_limit_is_read_from_its_data():
    words = "You've hit your usage limit. Purchase more credits or try again in 2 days 3 hours."
    failure = classed(
        "Internal error", data={"message": words, "codexErrorInfo": "usageLimitExceeded"}
    )
    assert failure.kind == "usage_limit" and failure.message.endswith(f"limit: {words}")
    assert round((failure.retry_at - datetime.now(UTC)) / timedelta(hours=1)) == 51


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("Try again in 20 minutes.", "2030-12-26 20:20:30"),
        ("Please try again in 1h2m3s.", "2030-12-26 21:02:33"),
        ("try again in 500ms", "2030-12-26 20:00:30.500"),
        ("or try again in 2 days 17 hours 14 minutes.", "2030-12-29 13:14:30"),
        ("You will regain access on 2031-01-01 at 00:00 UTC.", "2031-01-01 00:01"),
        ("You've hit your limit · resets 12:30am (Asia/Dhaka)", "2030-12-27 18:31"),
        ("Your limit will reset at 9am (America/Chicago).", "2030-12-27 15:01"),
        ("resets Jan 2 at 12pm (Europe/Berlin)", "2031-01-02 11:01"),
        ("try again at Dec 28th, 2030 9:59 PM (UTC)", "2030-12-28 22:00"),
        (f"Claude AI usage limit reached|{int(NOW.timestamp()) + 60}", "2030-12-26 20:01:30"),
        ("Try again at 2030-12-27T12:00:00+02:00", "2030-12-27 10:00"),
        ("Try again at 3pm PST", "2030-12-26 23:01"),
        ("Please wait 60 seconds before retrying.", "2030-12-26 20:01:30"),
        ("Try again in about an hour", "2030-12-26 21:00:30"),
        ("resets 7:30pm (UTC)", None),
        ("Try again in 400 days", None),
        ("Try again in 5 more ways", None),
        ("resets 25:99 (Nowhere/Land)", None),
        ("Please try again later.", None),
    ],
)
def test_a_reset_time_is_read_from_words(text, time):
    assert reset_time({}, text, NOW) == (time and datetime.fromisoformat(f"{time}+00:00"))


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"retryDelay": "9s"}, 9),
        ({"retry-after": "Thu, 26 Dec 2030 20:01:30 GMT"}, 60),
        ({"retry_after_ms": 2000}, 2),
        ({"resets_at": "2030-12-26T21:01:30+01:00"}, 60),
        ({"resetsAt": int(NOW.timestamp() + 5) * 1000}, 5),
        ({"retry_after": 0, "resetsAt": None}, 3600),
    ],
)
def test_a_reset_time_in_a_field_counts_first_if_it_can_be_used(fields, seconds):
    assert reset_time(fields, "Retry in 1h", NOW) == NOW + timedelta(seconds=seconds)


RETRY = "raw(line(method='_session/retrying', params={{'detail': 'HTTP {}'}}))"


def test_an_agent_that_keeps_retrying_is_stopped_with_the_providers_error(start_daemon):
    daemon = start_daemon(backends={"scripted": LIKE_VIBE}, limits={"provider_patience": 0.2})
    source = f"while not cancelled.wait(0.05): {RETRY.format(503)}"
    assert daemon.finished_chat(source, "auto").error.kind == "provider_overloaded"


def test_a_retry_that_gets_through_is_no_failure(start_daemon):
    daemon = start_daemon(backends={"scripted": LIKE_VIBE})
    run = daemon.finished_chat(f"{RETRY.format(429)}; say('through')", "auto")
    assert run.status == "completed" and "rate" in daemon.transcript(run.id, "status")[0].text


def test_an_agent_that_ignores_the_cancel_or_sleeps_through_a_limit_is_not_stalled(start_daemon):
    daemon = start_daemon(
        backends={"scripted": LIKE_VIBE},
        limits={"idle_timeout": 3, "cancel_grace": 0.05},
    )
    run = daemon.finished_chat(f"{RETRY.format(429)}; threading.Event().wait()", "auto")
    assert run.error.kind == "rate_limited"
