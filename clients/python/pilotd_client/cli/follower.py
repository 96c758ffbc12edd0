"""Following a run or plan until it ends, or needs a person who is not here."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, TypeVar

import anyio

from pilotd_client import AsyncClient, AsyncSubscription, RpcError
from pilotd_client.cli import views
from pilotd_client.cli.exits import Exit, exit_for
from pilotd_client.cli.questions import Action
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_client.tasks import task_group
from pilotd_protocol import Event, Pending, Plan, Run
from pilotd_protocol.decoding import BadInput

T = TypeVar("T", Run, Plan)


class Follower(ABC, Generic[T]):
    # Whether its daemon outlasts this command.
    can_come_back = True

    def __init__(self, client: AsyncClient, terminal: Terminal, subject: T, *, wait: bool) -> None:
        self.subject: T = subject
        self._client = client
        self._terminal = terminal
        self._wait = wait
        self._changed = anyio.Event()
        # Text, style and ending. Held back while a question is on the screen.
        self._output: deque[tuple[str, str | None, str]] = deque()
        self._announced: set[str] = set()

    async def follow(self) -> Exit:
        try:
            async with await self._begin() as events, task_group() as tasks:
                tasks.start_soon(self._listen, events)
                await self._attend()
        finally:
            self._flush(pausing=True)
        await self._conclude()
        if not self.subject.final and self.can_come_back:
            self._terminal.say(f"Come back with: {views.watch_command(self.subject)}")
        if self._terminal.as_json:
            self._terminal.data(self.subject)
        return exit_for(self.subject)

    @abstractmethod
    async def _begin(self) -> AsyncSubscription:
        """Print what there is so far, and return the subscription that follows on."""

    @abstractmethod
    def _apply(self, event: Event) -> None: ...

    @abstractmethod
    async def _question(self, pending: Pending) -> Action: ...

    @abstractmethod
    async def _conclude(self) -> None: ...

    async def _answer_unasked(self, pending: Pending) -> bool:
        return False

    def _print(self, text: str, style: str | None = None, end: str = "\n") -> None:
        self._output.append((text, style, end))

    def _flush(self, *, pausing: bool) -> None:
        while self._output:
            self._terminal.say(*self._output.popleft())

    async def _attend(self) -> None:
        while not self.subject.final:
            pending = next(iter(self.subject.pending), None)
            self._flush(pausing=pending is not None)
            if pending is None:
                await self._changed.wait()
            elif await self._answer_unasked(pending):
                await self._until_settled(pending)
            elif self._terminal.interactive and pending.kind.known:
                await self._ask(pending)
            else:
                self._announce()
                if not self._wait:
                    return
                await self._changed.wait()

    async def _ask(self, pending: Pending) -> None:
        action = None
        async with task_group() as asking:

            async def withdraw_if_settled() -> None:
                await self._until_settled(pending)
                self._terminal.say("\nThat was settled elsewhere.", "dim")
                asking.cancel_scope.cancel()

            asking.start_soon(withdraw_if_settled)
            action = await self._question(pending)
        try:
            if action is not None and await action() is not None:
                await self._until_settled(pending)
        except (RpcError, BadInput) as error:
            self._terminal.say(str(error), "red")

    async def _until_settled(self, pending: Pending) -> None:
        while pending in self.subject.pending:
            await self._changed.wait()

    async def _listen(self, events: AsyncSubscription) -> None:
        while batch := await events.next_batch():
            for event in batch:
                self._apply(event)
            self._changed.set()
            self._changed = anyio.Event()

    def _announce(self) -> None:
        for pending in self.subject.pending:
            if pending.id not in self._announced:
                self._announced.add(pending.id)
                self._terminal.say(f"Waiting for a person: {one_line(pending.message)}", "yellow")
                if self.can_come_back:
                    self._terminal.say(
                        f"  Answer with: {views.next_command(pending, self.subject)}"
                    )
