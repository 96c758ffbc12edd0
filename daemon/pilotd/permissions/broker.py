"""Settles each permission request exactly once: by a rule, a person or a deadline."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import PurePath

import anyio

from pilotd.config import Autonomy
from pilotd.logs import log
from pilotd.permissions import inspection
from pilotd.permissions.policy import Scope, Verdict, judge
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd_protocol import (
    Decider,
    ErrorKind,
    Item,
    Permission,
    PermissionDecide,
    PermissionOption,
    PermissionStatus,
    RpcError,
    Run,
    ToolKind,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import suggestion


class Request:
    """A permission while its agent waits. `changed` is called in the same transaction."""

    def __init__(
        self, broker: "Broker", permission: Permission, changed: Callable[[Permission], None]
    ) -> None:
        self.permission = permission
        self.changed = changed
        self.settled = anyio.Event()
        self._broker = broker

    async def outcome(self) -> Permission:
        """Wait for the decision, and for it to be on disk."""
        with anyio.move_on_after((self.permission.deadline - now()).total_seconds()):
            await self.settled.wait()
        self._broker.settle(self, PermissionStatus.EXPIRED, Decider.DEADLINE)
        await self._broker.committed()
        return self.permission

    def withdraw(self, why: str) -> None:
        self._broker.settle(self, PermissionStatus.WITHDRAWN, Decider.DAEMON, why)


class Broker:
    def __init__(self, journal: Journal, queries: Queries, private: tuple[PurePath, ...]) -> None:
        self.committed = journal.committed
        self._journal = journal
        self._queries = queries
        self._private = private
        self._pending: dict[str, Request] = {}

    async def recover(self) -> None:
        """Nobody is left to hear the answer to a request from before a restart."""
        for permission in await every(self._queries.permissions, status=PermissionStatus.PENDING):
            self._record(permission, PermissionStatus.EXPIRED, Decider.DAEMON, "daemon_restarted")

    def open(
        self,
        run: Run,
        call: Item,
        options: list[PermissionOption],
        *,
        autonomy: Autonomy,
        timeout: float,
        closed_by: str | None,
        changed: Callable[[Permission], None],
    ) -> Request:
        """Record a request, and settle it at once if no person is needed.

        `closed_by` says why the run may be granted nothing more.
        """
        detail = inspection.describe(call)
        permission = Permission(
            id=new_id("perm"),
            run_id=run.id,
            plan_id=run.plan_id,
            step_id=run.step_id,
            backend=run.backend,
            kind=call.tool_kind or ToolKind.OTHER,
            title=call.text,
            preview=inspection.preview(detail, run.workspace),
            detail=detail,
            options=options,
            deadline=now() + timedelta(seconds=timeout),
            created_at=now(),
        )
        request = Request(self, permission, changed)
        if closed_by is not None:
            request.withdraw(closed_by)
        elif verdict := self._verdict(permission, autonomy, run.workspace):
            status = PermissionStatus.ALLOWED if verdict.allowed else PermissionStatus.DENIED
            self.settle(request, status, Decider.RULE, verdict.rule)
        else:
            self._pending[permission.id] = request
            self._journal.permission(permission)
            log.info("permission.pending", **_log_fields(permission))
            changed(permission)
        return request

    async def decide(self, answer: PermissionDecide, by: str) -> Permission:
        request = self._pending.get(answer.permission_id)
        if request is None:
            await self._journal.committed()
            settled = await self._queries.permission(answer.permission_id)
            raise RpcError(
                ErrorKind.ALREADY_SETTLED,
                f"The request {settled.id} is already {settled.status}.",
                status=settled.status,
                decided_by=settled.decided_by,
            )
        permission = request.permission
        offered = _option_ids(permission, answer.decision)
        if answer.option_id is not None and answer.option_id not in offered:
            problem = f'"{answer.option_id[:100]}" is not an option to {answer.decision}.'
            raise RpcError(
                ErrorKind.INVALID_PARAMS,
                f"option_id: {problem} {suggestion(answer.option_id, offered)}",
            )
        if answer.option_id is None and answer.decision == "allow" and len(offered) > 1:
            raise RpcError(
                ErrorKind.INVALID_PARAMS, f"option_id: choose one of {', '.join(offered)}."
            )
        permission.principal, permission.option_id = by, answer.option_id
        allowed = answer.decision == "allow"
        status = PermissionStatus.ALLOWED if allowed else PermissionStatus.DENIED
        self.settle(request, status, Decider.PERSON)
        return permission

    def _verdict(self, request: Permission, autonomy: Autonomy, workspace: str) -> Verdict | None:
        ways_to_allow = len(_option_ids(request, "allow"))
        if ways_to_allow == 0:
            return Verdict(False, "no_allow_once_option")
        action = inspection.action_of(request.kind, request.detail, workspace)
        verdict = judge(action, Scope(autonomy, PurePath(workspace), self._private))
        # Several ways to allow are a choice, which only a person can make.
        return None if verdict and verdict.allowed and ways_to_allow > 1 else verdict

    def settle(
        self, request: Request, status: PermissionStatus, by: Decider, rule: str | None = None
    ) -> None:
        """The first settlement stands."""
        if request.settled.is_set():
            return
        permission = request.permission
        self._pending.pop(permission.id, None)
        if permission.option_id is None and status is not PermissionStatus.WITHDRAWN:
            decision = "allow" if status is PermissionStatus.ALLOWED else "deny"
            permission.option_id = next(iter(_option_ids(permission, decision)), None)
        self._record(permission, status, by, rule)
        request.settled.set()
        request.changed(permission)

    def _record(
        self, permission: Permission, status: PermissionStatus, by: Decider, rule: str | None
    ) -> None:
        permission.status, permission.decided_by, permission.rule = status, by, rule
        permission.settled_at = now()
        self._journal.permission(permission)
        log.info("permission.settled", **_log_fields(permission), status=status, by=by, rule=rule)


def _option_ids(permission: Permission, decision: str) -> list[str]:
    return [option.id for option in permission.options if option.decision == decision]


def _log_fields(permission: Permission) -> dict[str, str | None]:
    return {
        "permission_id": permission.id,
        "run_id": permission.run_id,
        "plan_id": permission.plan_id,
        "step_id": permission.step_id,
        "kind": permission.kind,
    }
