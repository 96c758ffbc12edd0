"""ACP's `authenticate`, in a process of its own whose output goes to no log."""

import re
from typing import Any

import anyio
import anyio.abc
import anyio.lowlevel
import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.acp.elicitation import Elicitation, elicitation_result
from pilotd.backends.acp.peer import Peer
from pilotd.backends.acp.pipes import EXIT_GRACE, Pipes
from pilotd.backends.acp.requests import greet, request
from pilotd.backends.dialog import Dialog
from pilotd.backends.interface import Answer
from pilotd.config import Limits
from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd_protocol import AuthKind

_PRINTED_URL = re.compile(r"(https?://[^\s\"'<>\x1b]*(?:auth|login|device)[^\s\"'<>\x1b]*)\s")
_DEVICE_CODE = re.compile(r"\b[A-Z0-9]{4,5}-[A-Z0-9]{4,5}\b")


async def authenticate(
    name: str, launcher: Launcher, launch: Launch, limits: Limits, method_id: str, dialog: Dialog
) -> None:
    process, failure = await launcher.start(launch), None
    try:
        async with anyio.create_task_group() as tasks:
            receiver = _SignInReceiver(dialog, tasks, limits)
            tasks.start_soon(Pipes(name, process, receiver.peer, receiver).pump)
            try:
                await greet(receiver.peer)
                tasks.start_soon(receiver.show_wait)
                await request(receiver.peer, "authenticate", object, {"methodId": method_id})
            except RunFailed as error:
                failure = error
            tasks.cancel_scope.cancel()
    finally:
        await process.stop(EXIT_GRACE)
    if failure is not None:
        raise failure


class _SignInReceiver:
    """Passes on the URL that the agent asks to have opened, or prints, and what it asks for."""

    def __init__(self, dialog: Dialog, tasks: anyio.abc.TaskGroup, limits: Limits) -> None:
        self.peer = Peer(self, limits.max_agent_line_bytes)
        self._dialog = dialog
        self._tasks = tasks
        self._printed = ""
        self._shown: dict[str, Any] = {}
        self._asking = False

    async def message(self, message: wire.Envelope) -> None:
        if message.id is msgspec.UNSET:
            return
        try:
            if message.method != "elicitation/create" or self._asking:
                raise msgspec.DecodeError
            asked = msgspec.json.decode(message.params, type=Elicitation)
        except (msgspec.DecodeError, RecursionError):
            self.peer.send(id=message.id, error={"code": -32601, "message": "Method not found"})
            return
        if asked.url is None:
            self._asking = True
            self._tasks.start_soon(self._ask, message.id, asked)
        else:
            # The person chose this method, and so has agreed to go there.
            self._show(asked.message, asked.url, asked.message)
            self.peer.send(id=message.id, result=elicitation_result(Answer("answered")))

    def log(self, data: bytes) -> None:
        self._printed = (self._printed + data.decode(errors="replace"))[-8000:]
        if "url" not in self._shown and (found := _PRINTED_URL.search(self._printed)):
            self._show("Open the link, and sign in there.", found[1], self._printed)

    async def noise(self, line: bytes) -> None:
        self.log(line + b"\n")
        await anyio.lowlevel.checkpoint()

    async def show_wait(self) -> None:
        """An agent that opens a browser itself says nothing until the person is done."""
        await anyio.sleep(3)
        if self._dialog.method.kind is AuthKind.BROWSER and not (self._shown or self._asking):
            self._dialog.show("The agent is signing in. It may open a browser where it runs.")

    def chunks(self, chunks: object) -> None:
        pass

    def flush(self) -> None:
        pass

    def lost(self) -> None:
        pass

    async def wait_for_room(self) -> None:
        await anyio.lowlevel.checkpoint()

    def _show(self, message: str, url: str, around: str) -> None:
        code = _DEVICE_CODE.search(around.replace(url, ""))
        self._shown = {"url": url, "user_code": code and code[0]}
        self._dialog.show(message, takes="secret" if self._asking else None, **self._shown)

    async def _ask(self, request_id: object, asked: Elicitation) -> None:
        values: dict[str, str] = {}
        for field in asked.fields():
            if field.required or not values:
                text = f"{asked.message}\n{field.label}"
                self._dialog.show(text, takes="secret", **self._shown)
                values[field.name] = (await self._dialog.submission()).secret
        self._asking = False
        self.peer.send(id=request_id, result=elicitation_result(Answer("answered", values)))
