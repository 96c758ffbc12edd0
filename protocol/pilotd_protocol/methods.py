"""The method table: the one source of dispatch, OpenRPC, the SDK and the API reference."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pilotd_protocol import daemon, events, permissions, plans, runs
from pilotd_protocol.base import Empty, Page, PageParams, Params
from pilotd_protocol.permissions import Permission
from pilotd_protocol.plans import Plan
from pilotd_protocol.runs import Run
from pilotd_protocol.transcript import Item

P = TypeVar("P", bound=Params)
R = TypeVar("R")


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]
    summary: str
    writes: bool

    @property
    def keyed(self) -> bool:
        return "idempotency_key" in self.params.__struct_fields__


METHODS: dict[str, Method[Any, Any]] = {}
NOTIFICATIONS: dict[str, type] = {
    "event.batch": events.EventBatch,
    "event.closed": events.EventClosed,
}


def _read(name: str, params: type[P], result: type[R], summary: str) -> Method[P, R]:
    return METHODS.setdefault(name, Method(name, params, result, summary, writes=False))


def _write(name: str, params: type[P], result: type[R], summary: str) -> Method[P, R]:
    return METHODS.setdefault(name, Method(name, params, result, summary, writes=True))


PLAN_CREATE = _write(
    "plan.create", plans.PlanCreate, Plan, "Create a plan from a goal, or from given steps."
)
PLAN_GET = _read("plan.get", plans.PlanRef, Plan, "Read a plan.")
PLAN_LIST = _read("plan.list", plans.PlanList, Page[Plan], "List plans, newest first.")
PLAN_WAIT = _read("plan.wait", plans.PlanWait, Plan, "Wait until a plan ends or needs a person.")
PLAN_APPROVE = _write("plan.approve", plans.PlanApprove, Plan, "Approve a revision, and run it.")
PLAN_EDIT = _write(
    "plan.edit", plans.PlanEdit, Plan, "Replace the steps with a revision that needs approval."
)
PLAN_REVISE = _write("plan.revise", plans.PlanRevise, Plan, "Ask the planner for a new revision.")
PLAN_REJECT = _write("plan.reject", plans.PlanRef, Plan, "Reject a proposed plan.")
PLAN_CANCEL = _write(
    "plan.cancel", plans.PlanRef, Plan, "Cancel a plan. Replies once its runs have stopped."
)
PLAN_RESOLVE = _write("plan.resolve", plans.PlanResolve, Plan, "Decide what follows a failure.")

RUN_START = _write("run.start", runs.RunStart, Run, "Send one prompt to an agent.")
RUN_GET = _read("run.get", runs.RunRef, Run, "Read a run.")
RUN_LIST = _read("run.list", runs.RunList, Page[Run], "List runs, newest first.")
RUN_TRANSCRIPT = _read(
    "run.transcript", runs.RunTranscript, Page[Item], "Read a transcript, oldest item first."
)
RUN_WAIT = _read("run.wait", runs.RunWait, Run, "Wait until a run ends or needs a person.")
RUN_CANCEL = _write("run.cancel", runs.RunRef, Run, "Cancel a run. Replies once it has stopped.")

PERMISSION_GET = _read(
    "permission.get", permissions.PermissionRef, Permission, "Read a permission request."
)
PERMISSION_LIST = _read(
    "permission.list",
    permissions.PermissionList,
    Page[Permission],
    "List permission requests, oldest first.",
)
PERMISSION_DECIDE = _write(
    "permission.decide",
    permissions.PermissionDecide,
    Permission,
    "Allow or deny a request. The first answer wins.",
)

EVENT_SUBSCRIBE = _read(
    "event.subscribe",
    events.EventSubscribe,
    events.Subscribed,
    "Receive events as `event.batch` notifications on this connection.",
)
EVENT_UNSUBSCRIBE = _read(
    "event.unsubscribe", events.EventUnsubscribe, Empty, "End a subscription."
)
EVENT_LIST = _read("event.list", events.EventList, Page[events.Event], "Read the log in pages.")

PROFILE_LIST = _read("profile.list", PageParams, Page[daemon.Profile], "List profiles by name.")
CLIENT_HELLO = _read(
    "client.hello", daemon.ClientHello, daemon.Hello, "Learn what this daemon can do. Optional."
)
DAEMON_STATUS = _read(
    "daemon.status", daemon.NoParams, daemon.DaemonStatus, "See how the daemon is doing."
)
RPC_DISCOVER = _read(
    "rpc.discover", daemon.NoParams, dict[str, Any], "Get this API as an OpenRPC document."
)
