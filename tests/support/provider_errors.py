"""Providers' errors, as replies of the scripted model.

Statuses, codes and shapes follow each provider's documentation of its errors. Where that gives no
message, the message is the one that the provider's users report.
"""

import time
from datetime import UTC, datetime

# Each case, and the kind of failure that it must become.
# What the hint for each case says, and no other's does.
HINTS = {
    "wrong_key": "Sign in",
    "no_credit": "Add credit",
    "rate_limit": "max_runs",
    "usage_limit": "Wait for the limit",
    "context_overflow": "larger context",
    "overload": "another model",
}
KINDS = {
    "wrong_key": "auth_required",
    "no_credit": "no_credit",
    "rate_limit": "rate_limited",
    "usage_limit": "usage_limit",
    "context_overflow": "context_overflow",
    "overload": "provider_overloaded",
}


def errors_of(provider):
    """Each reply has `resets_in`, in seconds, if it says when to try again."""
    return {"anthropic": _anthropic, "openai": _openai, "google": _google}[provider]()


def _anthropic():
    def error(status, type_, message, **more):
        body = {"type": "error", "error": {"type": type_, "message": message}}
        return {"status": status, "body": body, **more}

    reset = datetime.fromtimestamp(time.time() + 2 * 86_400, UTC)
    reset = reset.replace(hour=0, minute=0, second=0)
    return {
        "wrong_key": error(401, "authentication_error", "invalid x-api-key"),
        "no_credit": error(
            400,
            "invalid_request_error",
            "Your credit balance is too low to access the Anthropic API. "
            "Please go to Plans & Billing to upgrade or purchase credits.",
        ),
        "rate_limit": error(
            429,
            "rate_limit_error",
            "This request would exceed your account's rate limit. Please try again later.",
        ),
        "usage_limit": error(
            400,
            "invalid_request_error",
            "You have reached your specified API usage limits. "
            f"You will regain access on {reset:%Y-%m-%d} at 00:00 UTC.",
            resets_in=reset.timestamp() - time.time(),
        ),
        "context_overflow": error(
            400, "invalid_request_error", "prompt is too long: 213004 tokens > 200000 maximum"
        ),
        "overload": error(529, "overloaded_error", "Overloaded"),
    }


def _openai():
    def error(status, type_, code, message, details=(), **more):
        inner = {"message": message, "type": type_, "param": None, "code": code, **dict(details)}
        return {"status": status, "body": {"error": inner}, **more}

    return {
        "wrong_key": error(
            401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided: du***y."
        ),
        "no_credit": error(
            429,
            "insufficient_quota",
            "insufficient_quota",
            "You exceeded your current quota, please check your plan and billing details.",
        ),
        "rate_limit": error(
            429,
            "requests",
            "rate_limit_exceeded",
            "Rate limit reached for m1 on requests per day (RPD): Limit 500, Used 500, "
            "Requested 1. Please try again in 20m0s.",
            headers={"retry-after": "1200"},
            resets_in=1200,
        ),
        "usage_limit": error(
            429,
            "usage_limit_reached",
            None,
            "The usage limit has been reached",
            {"plan_type": "plus", "resets_at": int(time.time()) + 7200, "resets_in_seconds": 7200},
            resets_in=7200,
        ),
        "context_overflow": error(
            400,
            "invalid_request_error",
            "context_length_exceeded",
            "This model's maximum context length is 128000 tokens. "
            "However, your messages resulted in 213004 tokens.",
        ),
        "overload": error(
            503,
            "service_unavailable_error",
            "server_is_overloaded",
            "The engine is currently overloaded, please try again later.",
        ),
    }


def _google():
    def error(status, name, message, *details, **more):
        inner = {"code": status, "message": message, "status": name, "details": list(details)}
        return {"status": status, "body": {"error": inner}, **more}

    def detail(name, **fields):
        return {"@type": f"type.googleapis.com/google.rpc.{name}", **fields}

    def quota(span):
        violation = {"quotaId": f"GenerateRequests{span}PerProjectPerModel-FreeTier"}
        return detail("QuotaFailure", violations=[violation])

    exceeded = "You exceeded your current quota, please check your plan and billing details."
    return {
        "wrong_key": error(
            400,
            "INVALID_ARGUMENT",
            "API key not valid. Please pass a valid API key.",
            detail("ErrorInfo", reason="API_KEY_INVALID", domain="googleapis.com"),
        ),
        "no_credit": error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
        "rate_limit": error(
            429,
            "RESOURCE_EXHAUSTED",
            f"{exceeded}\nPlease retry in 55.5s.",
            quota("PerMinute"),
            detail("RetryInfo", retryDelay="55s"),
            resets_in=55,
        ),
        "usage_limit": error(
            429,
            "RESOURCE_EXHAUSTED",
            "You have exhausted your capacity on this model. Your quota will reset after 2h0m0s.",
            detail("ErrorInfo", reason="QUOTA_EXHAUSTED", domain="cloudcode-pa.googleapis.com"),
            detail("RetryInfo", retryDelay="7200s"),
            resets_in=7200,
        ),
        "context_overflow": error(
            400,
            "INVALID_ARGUMENT",
            "The input token count (1213004) exceeds the maximum number of tokens allowed "
            "(1048576).",
        ),
        "overload": error(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    }
