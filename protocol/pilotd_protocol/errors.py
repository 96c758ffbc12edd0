"""Errors of calls, and failures of runs."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Struct

from pilotd_protocol.base import OpenEnum, doc


class ErrorKind(OpenEnum):
    """The stable `data.kind` of a JSON-RPC error."""

    PARSE_ERROR = "parse_error"
    INVALID_REQUEST = "invalid_request"
    METHOD_NOT_FOUND = "method_not_found"
    INVALID_PARAMS = "invalid_params"
    INTERNAL = "internal"
    NOT_FOUND = "not_found"
    INVALID_PLAN = "invalid_plan"
    STALE_REVISION = "stale_revision"
    INVALID_STATE = "invalid_state"
    ALREADY_SETTLED = "already_settled"
    CONFLICT = "conflict"
    FORBIDDEN = "forbidden"
    OVERLOADED = "overloaded"
    CURSOR_EXPIRED = "cursor_expired"
    UNAVAILABLE = "unavailable"


ERRORS: dict[ErrorKind, tuple[int, str]] = {
    ErrorKind.PARSE_ERROR: (-32700, "The frame is not JSON."),
    ErrorKind.INVALID_REQUEST: (-32600, "The JSON is not a JSON-RPC 2.0 request."),
    ErrorKind.METHOD_NOT_FOUND: (-32601, "This daemon has no such method."),
    ErrorKind.INVALID_PARAMS: (-32602, "A parameter is missing, unknown or wrong."),
    ErrorKind.INTERNAL: (-32603, "A fault in the daemon. Its log has the details."),
    ErrorKind.NOT_FOUND: (-32001, "Nothing has that id or name."),
    ErrorKind.INVALID_PLAN: (-32002, "The steps do not form a plan. `data.steps` names them."),
    ErrorKind.STALE_REVISION: (-32003, "The plan or its copy has changed since it was read."),
    ErrorKind.INVALID_STATE: (-32004, "The object's status does not allow this."),
    ErrorKind.ALREADY_SETTLED: (-32005, "Another answer, or the deadline, came first."),
    ErrorKind.CONFLICT: (-32006, "A key was used with other parameters, or changes overlap."),
    ErrorKind.FORBIDDEN: (-32007, "The caller may not do this."),
    ErrorKind.OVERLOADED: (-32008, "A limit is reached. Try again later."),
    ErrorKind.CURSOR_EXPIRED: (-32009, "The log cannot continue from there. Read afresh."),
    ErrorKind.UNAVAILABLE: (-32010, "The daemon is stopping, or a server does not answer."),
}


class RpcError(Exception):
    """A call that the daemon refused."""

    def __init__(self, kind: ErrorKind, message: str, /, **data: Any) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return self.message

    @property
    def code(self) -> int:
        return ERRORS[self.kind][0] if self.kind.known else -32000

    def to_wire(self) -> dict[str, Any]:
        data = {"kind": self.kind, **self.data}
        return {"code": self.code, "message": self.message, "data": data}


class FailureKind(OpenEnum):
    """Why a run, step or plan did not complete."""

    START_FAILED = "start_failed"
    SANDBOX_UNAVAILABLE = "sandbox_unavailable"
    INVALID_INPUT = "invalid_input"
    DEPENDENCIES_FAILED = "dependencies_failed"
    DENIED = "denied"
    STARTUP_TIMEOUT = "startup_timeout"
    AUTH_REQUIRED = "auth_required"
    UNREACHABLE = "unreachable"
    PROVIDER_ERROR = "provider_error"
    NO_CREDIT = "no_credit"
    RATE_LIMITED = "rate_limited"
    USAGE_LIMIT = "usage_limit"
    PROVIDER_OVERLOADED = "provider_overloaded"
    CONTEXT_OVERFLOW = "context_overflow"
    AGENT_ERROR = "agent_error"
    AGENT_EXITED = "agent_exited"
    PROTOCOL_ERROR = "protocol_error"
    OUTPUT_LIMIT = "output_limit"
    STALLED = "stalled"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    PROCESS_LIMIT = "process_limit"
    BUDGET_EXCEEDED = "budget_exceeded"
    ITERATION_CAP = "iteration_cap"
    INVALID_OUTPUT = "invalid_output"
    REPORTED_FAILURE = "reported_failure"
    COMMAND_FAILED = "command_failed"
    CHECK_FAILED = "check_failed"
    MERGE_CONFLICT = "merge_conflict"
    REVIEW_REJECTED = "review_rejected"
    REVIEW_FAILED = "review_failed"
    VERIFY_FAILED = "verify_failed"
    DELIVERY_FAILED = "delivery_failed"
    STEP_FAILED = "step_failed"
    CANCELLED = "cancelled"
    RESUME_FAILED = "resume_failed"
    EXPIRED = "expired"
    DISK_FULL = "disk_full"
    CHECKPOINT_FAILED = "checkpoint_failed"
    INTERRUPTED = "interrupted"
    WORKER_LOST = "worker_lost"
    INTERNAL = "internal"


class Failure(Struct, frozen=True):
    """What went wrong, and what to try."""

    kind: FailureKind
    message: str
    hint: Annotated[str, doc("The likely way out.")]
    retry_at: Annotated[datetime | None, doc("When the provider's limit resets, if it said.")] = (
        None
    )
