"""systemd's protocols: readiness, the watchdog and socket activation."""

import os
import socket
import time
from contextlib import suppress

import anyio

from pilotd.errors import CannotStart

_FIRST_DESCRIPTOR = 3
_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_FDS", "LISTEN_PID")


class ServiceManager:
    """Talks to systemd. Without systemd it does nothing."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child can notify systemd as the daemon.
        self._given = {name: os.environ.pop(name, "") for name in (*_VARIABLES, "LISTEN_FDNAMES")}

    def notify(self, *lines: str) -> None:
        address = self._given["NOTIFY_SOCKET"]
        if address.startswith(("/", "@")):
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                where = f"\0{address[1:]}" if address[0] == "@" else address
                channel.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, where)

    def reloading(self) -> None:
        self.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    async def feed_watchdog(self) -> None:
        """Tell systemd that the event loop is alive. If it hangs, systemd restarts the daemon."""
        period, pid = self._given["WATCHDOG_USEC"], self._given["WATCHDOG_PID"]
        while period.isdecimal() and int(period) and pid in ("", str(os.getpid())):
            self.notify("WATCHDOG=1")
            await anyio.sleep(int(period) / 1e6 / 4)

    def activated_socket(self) -> socket.socket | None:
        if self._given["LISTEN_PID"] != str(os.getpid()):
            return None
        if self._given["LISTEN_FDS"] == "1":
            with suppress(OSError):
                given = socket.socket(fileno=_FIRST_DESCRIPTOR)
                given.set_inheritable(False)
                listens = given.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                if listens and given.family in (socket.AF_INET, socket.AF_INET6):
                    return given
        raise CannotStart("the socket unit must have one ListenStream=HOST:PORT, and Accept=no.")
