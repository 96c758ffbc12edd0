"""A run's transcript, as session updates."""

from typing import Self

from pilotd_client import AsyncClient, AsyncSubscription, RpcError
from pilotd_client.acp import updates
from pilotd_client.acp.commands import on_offer
from pilotd_client.acp.feed import Feed, Screen
from pilotd_client.cli.paging import gather
from pilotd_protocol import AGENT_STARTING, Event, Item, ItemKind, Pending, PendingKind, Role, Run

_TYPED_ANSWERS = (PendingKind.QUESTION, PendingKind.RECONNECT)


class RunFeed(Feed[Run]):
    def __init__(self, client: AsyncClient, screen: Screen, run: Run) -> None:
        super().__init__(client, screen, run)
        self._items: dict[str, tuple[int, str | None]] = {}

    @property
    def at_rest(self) -> bool:
        run = self.subject
        return run.final or self.holds_put_off or any(p.kind in _TYPED_ANSWERS for p in run.pending)

    def take_over(self, old: Self) -> None:
        """Go on from its last event, so that nothing is lost, unless the daemon refused that."""
        self._items = old._items
        if not isinstance(old._error, RpcError):
            self.subject, self._cursor = old.subject, old._cursor

    async def replay(self) -> None:
        last = None
        for item in (await gather(self._client.run.transcript, run_id=self.subject.id)).items:
            # Some editors join all chunks of one kind, whatever their message.
            if last and item.kind is last.kind is ItemKind.MESSAGE and item.role is last.role:
                item.text = item.text if item.continues else f"\n\n{item.text}"
            self._show(item)
            last = item if item.kind is not ItemKind.STATUS and not item.from_daemon else last
        if self.subject.todos:
            self._screen.update(updates.todo_entries(self.subject))

    def _subscribe(self) -> AsyncSubscription:
        return self._client.subscribe(after=self._cursor, run_id=self.subject.id)

    def _apply(self, event: Event) -> None:
        data = event.data
        if data.run is not None:
            before, self.subject = self.subject, data.run
            self._show_changes(before, data.run)
        elif data.item is not None:
            self._show(data.item)
        elif data.item_id in self._items:
            seq, kind = self._items[data.item_id]
            if kind is not None and event.seq > seq:
                self._screen.update(updates.chunk(kind, data.text or "", data.item_id))

    async def _ask(self, pending: Pending) -> None:
        await self._ask_for_run(pending, self._items)

    def _show(self, item: Item) -> None:
        known = self._items.get(item.id)
        if known is not None and item.seq <= known[0]:
            return
        kind = None
        if item.kind is ItemKind.TOOL_CALL:
            name = "tool_call_update" if known else "tool_call"
            self._screen.update({"sessionUpdate": name, **updates.tool_call(item)})
        elif item.role is Role.USER:
            kind = None if self._screen.prompting or item.from_daemon else "user_message"
        elif item.kind is ItemKind.MESSAGE and item.images:
            for path in item.images:
                self._screen.update(updates.image_link(path, item.id))
        elif item.kind in (ItemKind.MESSAGE, ItemKind.THOUGHT):
            kind = "agent_message" if item.kind is ItemKind.MESSAGE else "agent_thought"
        elif item.status == "warning":
            # It is about the agent, and no part of the answer.
            self._screen.update(updates.chunk("agent_thought", updates.fenced(item.text), item.id))
        elif item.kind is ItemKind.STATUS and item.status != "completed":
            self._screen.say(updates.fenced(item.text))
        if kind is not None and known is None:
            self._screen.update(updates.chunk(kind, item.text, item.id))
        self._items[item.id] = item.seq, kind

    def _show_changes(self, before: Run, run: Run) -> None:
        usage, options = run.usage, updates.config_options(run)
        if run.waiting_for not in (None, before.waiting_for, AGENT_STARTING):
            self._screen.say(updates.fenced(f"Waiting for: {run.waiting_for}"))
        if run.commands != before.commands:
            self._screen.update(on_offer(run.commands))
        if run.agent_title != before.agent_title:
            self._screen.update({"sessionUpdate": "session_info_update", "title": run.agent_title})
        if run.todos != before.todos:
            self._screen.update(updates.todo_entries(run))
        if options != updates.config_options(before):
            self._screen.update({"sessionUpdate": "config_option_update", "configOptions": options})
        if usage != before.usage and usage.context_used is not None and usage.context_limit:
            sizes = {"used": usage.context_used, "size": usage.context_limit}
            self._screen.update({"sessionUpdate": "usage_update", **sizes})
