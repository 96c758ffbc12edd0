"""Showing a run or a plan in the editor as it goes on, and putting its requests there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from typing import Generic, Literal, TypeVar

import anyio
import anyio.abc

from pilotd_client import AsyncClient, AsyncSubscription, ConnectionFailed, RpcError
from pilotd_client.acp import forms, updates
from pilotd_client.acp.editor import Editor, Json
from pilotd_client.cli.views import next_command, wider_match
from pilotd_protocol import Event, Pending, PendingKind, PermissionStatus, Plan, Run

T = TypeVar("T", Run, Plan)
# Each option's id, its label and its kind.
Options = list[tuple[str, str, str]]
_ALWAYS, _ALIKE = "always", "alike"


class Screen:
    """One session, as the editor shows it."""

    def __init__(self, editor: Editor, session_id: str) -> None:
        self._editor = editor
        self._session = {"sessionId": session_id}
        # While the editor waits on its own prompt, it needs no echo of it.
        self.prompting = False
        # While it catches up on what the editor shows already.
        self.muted = False
        # The questions and failures that the person may be typing an answer to.
        self.asked: set[str] = set()

    def update(self, update: Json) -> None:
        if not self.muted:
            self._editor.notify("session/update", {**self._session, "update": update})

    def say(self, text: str) -> None:
        self.update(updates.chunk("agent_message", f"\n\n{text}\n\n"))

    async def choose(self, card: Json, options: Options, *, is_shown: bool = False) -> str | None:
        """Some editors label an option by its kind alone, so the kind must say what it does."""
        if not is_shown:
            self.update({"sessionUpdate": "tool_call", **card})
        offered = [{"optionId": name, "name": label, "kind": kind} for name, label, kind in options]
        params = {**self._session, "toolCall": card, "options": offered}
        outcome = (await self._editor.request("session/request_permission", params)).get("outcome")
        chosen = outcome.get("optionId") if isinstance(outcome, dict) else None
        return next((name for name, _, _ in options if name == chosen), None)

    def close_card(self, name: str, *, done: bool) -> None:
        status = "completed" if done else "failed"
        self.update({"sessionUpdate": "tool_call_update", "toolCallId": name, "status": status})


class Feed(ABC, Generic[T]):
    def __init__(self, client: AsyncClient, screen: Screen, subject: T) -> None:
        self.subject: T = subject
        self._client = client
        self._screen = screen
        # Until the editor has been told what the subject waits for, a turn must not end.
        self._untold = True
        self._scope = anyio.CancelScope()
        self._changed = anyio.Event()
        self._asking: dict[str, anyio.CancelScope] = {}
        # Requests that the person has put off. They stay open for any client.
        self._put_off: set[str] = set()
        # The permissions that the editor shows as open.
        self._unanswered: set[str] = set()
        self._cursor = subject.seq
        self._error: Exception | None = None
        self._tasks = anyio.create_task_group()

    @property
    @abstractmethod
    def at_rest(self) -> bool:
        """Whether the person has the next move, and makes it by typing."""

    @abstractmethod
    async def replay(self) -> None:
        """Show what there is so far."""

    @abstractmethod
    def _subscribe(self) -> AsyncSubscription: ...

    @abstractmethod
    def _apply(self, event: Event) -> None: ...

    @abstractmethod
    async def _ask(self, pending: Pending) -> None: ...

    async def follow(self) -> None:
        with self._scope:
            async with self._tasks:
                try:
                    await self._attend()
                    async with self._subscribe() as events:
                        while not self.subject.final and (batch := await events.next_batch()):
                            self._untold = True
                            for event in batch:
                                self._apply(event)
                                self._cursor = event.seq
                            await self._attend()
                except (RpcError, ConnectionFailed) as error:
                    self._error = error
                    self._tasks.cancel_scope.cancel()
                finally:
                    self._untold = False
                    self._signal()

    def close(self) -> None:
        self._scope.cancel()

    @property
    def broken(self) -> bool:
        return self._error is not None

    @property
    def holds_put_off(self) -> bool:
        return any(pending.id in self._put_off for pending in self.subject.pending)

    @property
    def questions(self) -> list[Pending]:
        """Those that the editor has shown. A chat that awaits its next message asks nothing."""
        subject = self.subject
        always = isinstance(subject, Plan) or subject.question is not None
        return [
            p
            for p in subject.pending
            if p.kind is PendingKind.QUESTION and (always or p.options or p.fields or p.files)
        ]

    @property
    def failures(self) -> list[Pending]:
        return [p for p in self.subject.pending if p.kind is PendingKind.FAILURE]

    async def until(self, condition: Callable[[], bool]) -> None:
        while self._untold or not condition():
            if self._error is not None:
                raise self._error
            await self._changed.wait()

    async def _attend(self) -> None:
        """Ask for what has become pending, and withdraw what has been settled elsewhere."""
        pending = {one.id: one for one in self.subject.pending}
        for name in self._asking.keys() - pending.keys():
            self._asking.pop(name).cancel()
            if name in self._unanswered:
                self._unanswered.remove(name)
                await self._tell_outcome(name)
        self._screen.asked.update(one.id for one in (*self.questions, *self.failures))
        for name in [name for name in pending if name not in self._asking]:
            scope = self._asking[name] = anyio.CancelScope()
            await self._tasks.start(self._guarded, scope, pending[name])
        self._untold = False
        self._signal()

    async def _guarded(
        self, scope: anyio.CancelScope, pending: Pending, *, task_status: anyio.abc.TaskStatus[None]
    ) -> None:
        # The starter goes on only when this first waits, so what needs no answer is said by then.
        task_status.started()
        with scope:
            try:
                await self._ask(pending)
            except (RpcError, ConnectionFailed) as error:
                if getattr(error, "kind", None) != "already_settled":
                    self._screen.say(updates.fenced(str(error)))
                    self._put_off.add(pending.id)
        self._signal()

    async def _ask_for_run(self, pending: Pending, item_ids: Container[str] = ()) -> None:
        """`item_ids` are the tool calls that the editor shows."""
        if pending.kind is PendingKind.PERMISSION:
            await self._ask_permission(pending, item_ids)
        elif pending.kind is PendingKind.AUTH:
            self._screen.say(f"It goes on once you sign in: `{next_command(pending)}`")
        elif how := forms.how_to_answer(pending):
            self._screen.say(how)

    async def _ask_permission(self, pending: Pending, item_ids: Container[str]) -> None:
        request = await self._client.permission.get(pending.id)
        if request.status is not PermissionStatus.PENDING:
            return
        shown = request.item_id is not None and request.item_id in item_ids
        name = request.item_id if shown and request.item_id else request.id
        ways = {f"allow:{o.id}": o for o in request.options if o.decision == "allow"}
        options: Options = [
            (key, option.label or "Allow", "allow_once") for key, option in ways.items()
        ]
        wider = wider_match(request)
        scope: Literal["plan", "run"] = "plan" if request.plan_id else "run"
        # An editor that goes by kinds has one key for "always", so there is only one such option.
        if len(ways) == 1 and wider:
            options.append((_ALIKE, f"Allow {wider[1]} in this {scope}", "allow_always"))
        elif len(ways) == 1 and request.matches:
            options.append((_ALWAYS, "Always, in this workspace", "allow_always"))
        chosen = None
        self._unanswered.add(pending.id)
        try:
            card = updates.permission_card(request, name)
            chosen = await self._screen.choose(
                card, [*options, ("deny", "Deny", "reject_once")], is_shown=shown
            )
        finally:
            if not shown:
                self._screen.close_card(name, done=chosen not in (None, "deny"))
        self._unanswered.discard(pending.id)
        if chosen is None:
            self._put_off.add(pending.id)
            return
        await self._client.permission.decide(
            request.id,
            decision="deny" if chosen == "deny" else "allow",
            option_id=ways[chosen].id if chosen in ways else None,
            remember="workspace" if chosen == _ALWAYS else scope if chosen == _ALIKE else "once",
            match=wider[0] if wider and chosen == _ALIKE else "exact",
        )

    async def _tell_outcome(self, permission_id: str) -> None:
        """Some editors ignore that a request is withdrawn."""
        request = await self._client.permission.get(permission_id)
        if request.status is not PermissionStatus.WITHDRAWN:
            how = (
                "has expired" if request.status == "expired" else f"was {request.status} elsewhere"
            )
            self._screen.say(f"This request {how}:\n{updates.fenced(request.title)}")

    def _signal(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
