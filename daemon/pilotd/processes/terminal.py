"""A program on a pseudo-terminal. What it prints and what is typed stay in memory."""

import codecs
import os
import re
import termios
from contextlib import suppress
from dataclasses import replace

import anyio

from pilotd.masking import known_secrets
from pilotd.processes.launch import Launch
from pilotd.processes.launcher import Launcher
from pilotd.store.journal import new_id
from pilotd_protocol import ErrorKind, RpcError, TerminalOutput

KEPT_CHARS = 128 * 1024
_TYPING_TIMEOUT = 10
# What is typed may be a key. A shorter word is likelier to be the name of a model.
_SHORTEST_KEY = 20
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z~]")


class Terminal:
    def __init__(self) -> None:
        self.id = new_id("term")
        self._master: int | None = None
        self._text = ""
        self._typed = ""
        self._total = 0
        self._ended = False
        self._code: int | None = None
        self._changed = anyio.Event()
        self._typing = anyio.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def run(self, launcher: Launcher, launch: Launch) -> int:
        """Return the exit status, once the program and all that it started have ended."""
        master, slave = os.openpty()
        self._master = master
        os.set_blocking(master, False)
        self.resize(80, 24)
        try:
            env = {"TERM": "xterm-256color", **launch.env}
            process = await launcher.start(replace(launch, env=env, tty=os.ttyname(slave)))
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._listen, master)
                    self._code = await process.wait()
                    tasks.cancel_scope.cancel()
            finally:
                await process.stop()
            while self._take(master):
                pass
            assert self._code is not None
            return self._code
        finally:
            self._master, self._ended = None, True
            self._changed.set()
            anyio.notify_closing(master)
            os.close(master)
            os.close(slave)

    async def read(self, offset: int, timeout: float) -> TerminalOutput:
        with anyio.move_on_after(timeout):
            while offset >= self._total and not self._ended:
                await self._changed.wait()
        return TerminalOutput(
            terminal_id=self.id,
            text=self._text[max(0, len(self._text) - self._total + offset) :],
            next_offset=self._total,
            ended=self._ended,
            exit_code=self._code if self._ended else None,
        )

    async def write(self, text: str) -> None:
        data = text.encode()
        self._typed = (self._typed + _ESCAPES.sub("", text))[-KEPT_CHARS:]
        *words, self._typed = re.split(r"\s", self._typed)
        known_secrets.add(*(word for word in words if len(word) >= _SHORTEST_KEY))
        with anyio.move_on_after(_TYPING_TIMEOUT):
            async with self._typing:
                while data:
                    with suppress(BlockingIOError, anyio.ClosedResourceError):
                        await anyio.wait_writable(self._open())
                        data = data[os.write(self._open(), data) :]
        if data:
            raise RpcError(ErrorKind.OVERLOADED, "The program is not reading what is typed.")

    def resize(self, columns: int, rows: int) -> None:
        termios.tcsetwinsize(self._open(), (rows, columns))

    def _open(self) -> int:
        if self._master is None:
            raise RpcError(ErrorKind.INVALID_STATE, "The terminal's program has ended.")
        return self._master

    async def _listen(self, master: int) -> None:
        while True:
            await anyio.wait_readable(master)
            self._take(master)

    def _take(self, master: int) -> bool:
        try:
            data = os.read(master, 65536)
        except OSError:
            return False
        text = self._decoder.decode(data)
        self._text, self._total = (self._text + text)[-KEPT_CHARS:], self._total + len(text)
        self._changed.set()
        self._changed = anyio.Event()
        return bool(data)
