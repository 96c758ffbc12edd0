"""What each start of the bootstrap does: run a worker, connect to one, or remove one."""

import os
import shutil
import socket
import sys
from contextlib import suppress
from typing import Any, Literal, NoReturn

from pilotd.removing import remove_tree
from pilotd.worker.order import Folders, Order

Action = Literal["pod", "start", "connect", "remove"]

# A line of the SSH connection's output, after whatever a login prints. The link follows it.
CONNECTED = b"pilotd: connected\n"
# The exit status, if there is no such worker.
GONE = 3
SOCKET = "link"
_ENDING_SECONDS = 10


def main(action: Action, given: dict[str, Any]) -> None:
    order = Order(**given)
    folders = Folders.of(order)
    # A socket's path has little room.
    os.chdir(folders.own)
    if action in ("pod", "start") and shutil.which("git", path=_path(order)) is None:
        _remove_folders(folders)
        sys.exit(f"git is not on PATH ({_path(order)}).")
    if action == "pod":
        _work(order, None)
    if action == "start":
        _start(order)
    with socket.socket(socket.AF_UNIX) as worker:
        if action == "remove":
            _remove(order, worker)
        _connect(order, worker)


def _path(order: Order) -> str:
    return os.path.expandvars(order.env.get("PATH", "$PATH"))


def _start(order: Order) -> None:
    """The worker leaves the SSH session, so that it outlasts a cut."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(SOCKET)
        listener.listen()
        if os.fork() == 0:
            os.setsid()
            with open(os.devnull, "r+b") as nothing:
                for descriptor in range(3):
                    os.dup2(nothing.fileno(), descriptor)
            _work(order, listener)


def _work(order: Order, listener: socket.socket | None) -> NoReturn:
    from pilotd.worker.serving import serve

    os.environ.update({name: os.path.expandvars(value) for name, value in order.env.items()})
    try:
        serve(order, listener, lambda: _end(order))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    _end(order)


def _connect(order: Order, worker: socket.socket) -> NoReturn:
    try:
        worker.connect(SOCKET)
    except (FileNotFoundError, ConnectionRefusedError):
        _end(order, GONE)
    os.write(1, CONNECTED)
    socket.send_fds(worker, [b"link"], [0, 1])
    # The session must last while the worker uses its streams, and `cat` needs less than Python.
    os.dup2(worker.fileno(), 0)
    os.execvp("cat", ["cat"])


def _remove(order: Order, worker: socket.socket) -> NoReturn:
    worker.settimeout(_ENDING_SECONDS)
    with suppress(FileNotFoundError, ConnectionError):
        worker.connect(SOCKET)
        worker.send(b"end")
        worker.recv(1)
    _end(order)


def _end(order: Order, status: int = 0) -> NoReturn:
    """It also serves for a worker that was killed, and has left its processes behind."""
    from pilotd.worker import descendants

    if not descendants.end(order.marker):
        os.write(2, b"Some of its processes do not end.")
        status = 1
    _remove_folders(Folders.of(order))
    os._exit(status)


def _remove_folders(folders: Folders) -> None:
    # A later worker may have the slot by now.
    with suppress(OSError):
        if (folders.slot / "worker").read_text() == folders.own.name:
            remove_tree(folders.slot)
    remove_tree(folders.own)
