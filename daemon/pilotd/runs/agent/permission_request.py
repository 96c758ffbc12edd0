"""One permission request of an agent's, until it has its answer."""

from collections.abc import Callable

import anyio

from pilotd.backends.interface import Answer, ToolUpdate
from pilotd.permissions.broker import Asker, Broker, ExaminedCall, Request
from pilotd.permissions.inspection import why_refused
from pilotd.runs.agent.turns import Turns
from pilotd.runs.permission_entry import PermissionEntry
from pilotd.runs.record import RunRecord
from pilotd.runs.transcript import merge
from pilotd.text import headline
from pilotd_protocol import (
    Item,
    LentTool,
    Permission,
    PermissionOption,
    PermissionStatus,
    ToolKind,
)

# opencode can ask about a call just before it sends the call's arguments.
_ARGUMENTS_WAIT = 0.5
_CALL_STATUS = {
    PermissionStatus.DENIED: "failed",
    PermissionStatus.EXPIRED: "failed",
    PermissionStatus.WITHDRAWN: "unfinished",
}


class PermissionRequest:
    """`update` is what the request says of its call, and `call` is what was known before."""

    def __init__(
        self,
        record: RunRecord,
        turns: Turns,
        broker: Broker,
        asker: Asker,
        update: ToolUpdate,
        call: Item,
        options: list[PermissionOption],
        settled: Callable[[Permission], None],
        lent: LentTool | None = None,
    ) -> None:
        self.call_id = update.id
        self.arguments_known = anyio.Event()
        self._record = record
        self._turns = turns
        self._broker = broker
        self._asker = asker
        self._update = update
        self._call = call
        self._options = options
        self._settled = settled
        self._lent = lent
        self._request: Request | None = None
        self._entry = PermissionEntry(record)

    async def open(self) -> Request:
        """Put it to the broker, unless that has been done."""
        if self._request is not None:
            return self._request
        examined = await self._broker.examine(self._asker, self._whole_call(), self._lent)
        return self._request or self._submit(examined, self._turns.closed_by())

    def withdraw(self, why: str) -> None:
        if self._request is None:
            self._submit(ExaminedCall.withdrawn(self._whole_call(), self._lent), why)
        else:
            self._request.withdraw(why)

    async def answer(self) -> Answer:
        if self._request is None:
            with anyio.move_on_after(_ARGUMENTS_WAIT):
                await self.arguments_known.wait()
        option = (await (await self.open()).outcome()).option_id
        if option is None or self._turns.closed_by():
            return Answer("cancelled")
        return Answer("answered", option)

    def _submit(self, call: ExaminedCall, closed_by: str | None) -> Request:
        self._request = self._broker.open(
            self._asker, call, self._options, closed_by, self._changed
        )
        self.arguments_known.set()
        return self._request

    def _whole_call(self) -> Item:
        """A request often holds only part of what was said about its call."""
        known = self._record.transcript.call(self.call_id) or self._call
        call = merge(known, self._update)
        if isinstance(known.input, dict) and isinstance(call.input, dict):
            call.input = known.input | call.input
        # opencode asks about a call outside its folder as if it were of another kind.
        kinds = (ToolKind.READ, ToolKind.SEARCH, ToolKind.EXECUTE)
        if call.tool_kind is ToolKind.OTHER and known.tool_kind in kinds:
            call.tool_kind = known.tool_kind
        call.paths = [*(known.paths or ()), *(self._update.paths or ())]
        return call

    def _changed(self, permission: Permission) -> None:
        record, status = self._record, permission.status
        if status is not PermissionStatus.PENDING:
            self._settled(permission)
        if status in _CALL_STATUS:
            lent, transcript = self._lent, record.transcript
            own = transcript.open_call_of(lent.id, self._update.input) if lent else None
            transcript.refuse(own or self.call_id, _CALL_STATUS[status], permission.id)
        subject = headline(permission.detail.command or permission.title, 200)
        refused = status in (PermissionStatus.DENIED, PermissionStatus.EXPIRED)
        if (turn := self._turns.current) and refused:
            turn.denied.append(f"{subject} ({why_refused(permission)})")
        # The daemon's own tool needs no leave, or asks for it when it is called.
        if not (permission.rule == "own_tool" and self._entry.item is None):
            self._entry.update(permission, subject)
