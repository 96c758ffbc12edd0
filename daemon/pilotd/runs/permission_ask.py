"""One permission request, from the agent's asking to its being told."""

from collections.abc import Callable

import anyio

from pilotd.backends.interface import Answer, ToolUpdate
from pilotd.permissions.broker import Request
from pilotd.runs.record import RunRecord
from pilotd.runs.transcript import merge
from pilotd.text import headline
from pilotd_protocol import Item, ItemKind, PendingKind, Permission, PermissionStatus, ToolKind

# opencode can ask about a call just before it sends the call's arguments.
_ARGUMENTS_WAIT = 0.5


class PermissionAsk:
    def __init__(
        self,
        record: RunRecord,
        update: ToolUpdate,
        call: Item,
        submit: Callable[[Item, Callable[[Permission], None]], Request],
        settled: Callable[["PermissionAsk", Permission], None],
    ) -> None:
        self.call_id = update.id
        self.arguments_known = anyio.Event()
        self._record = record
        self._update = update
        self._call = call
        self._submit = submit
        self._settled = settled
        self._request: Request | None = None
        self._item: Item | None = None

    def open(self) -> Request:
        if self._request is None:
            self._request = self._submit(self._whole_call(), self._changed)
            self.arguments_known.set()
        return self._request

    def withdraw(self, why: str) -> None:
        self.open().withdraw(why)

    async def answer(self) -> Answer:
        if self._request is None:
            with anyio.move_on_after(_ARGUMENTS_WAIT):
                await self.arguments_known.wait()
        option = (await self.open().outcome()).option_id
        if option is None or self._record.closed_by():
            return Answer("cancelled")
        return Answer("answered", option)

    def _whole_call(self) -> Item:
        """A request often holds only part of what was said about its call."""
        known = self._record.transcript.call(self.call_id) or self._call
        call = merge(known, self._update)
        if isinstance(known.input, dict) and isinstance(call.input, dict):
            call.input = known.input | call.input
        # opencode asks about a read outside its folder as if it were another kind of call.
        if call.tool_kind is ToolKind.OTHER and known.tool_kind in (ToolKind.READ, ToolKind.SEARCH):
            call.tool_kind = known.tool_kind
        call.paths = [*(known.paths or ()), *(self._update.paths or ())]
        return call

    def _changed(self, permission: Permission) -> None:
        record, status = self._record, permission.status
        if status is not PermissionStatus.PENDING:
            self._settled(self, permission)
        if record.turn and status in (PermissionStatus.DENIED, PermissionStatus.EXPIRED):
            record.turn.denied.append(headline(permission.detail.command or permission.title, 200))
        if self._item is not None:
            self._item.status = status.value
            record.transcript.save(self._item)
            record.stop_waiting_for(permission.id)
            return
        self._item = record.transcript.add(
            ItemKind.PERMISSION, permission.title, status=status.value, permission_id=permission.id
        )
        if status is PermissionStatus.PENDING:
            what = headline(permission.detail.command or permission.title, 200)
            record.wait_for(
                record.pending(
                    PendingKind.PERMISSION,
                    f"Allow {permission.kind}: {what}",
                    record.limits.permission_timeout,
                    permission_id=permission.id,
                )
            )
