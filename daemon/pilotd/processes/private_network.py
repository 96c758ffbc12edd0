"""The way out of a contained process's network namespace: listeners inside, served from here."""

import os
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import anyio

from pilotd.hosts import Address
from pilotd.processes.launch import Containment

_FIRST_PROGRAM = Path(__file__).with_name("listen_and_exec.py")
# Above the ports that Linux hands out, and those that servers usually take.
_PROXY_PORT = 61_080
_MAX_FORWARDED = 100
_LOOPBACK = "localhost,127.0.0.1,::1"


class PrivateNetwork:
    """`env` may name an upstream proxy."""

    def __init__(self, containment: Containment, env: Mapping[str, str]) -> None:
        agent = containment.agent
        wanted = [*containment.forwarded, *((agent.tools, *agent.configured) if agent else ())]
        # Each address on the machine's loopback gets the same port inside.
        forwarded = {_inside(a): a for a in wanted if a and a.port and a.is_loopback}
        self._targets: dict[Address, Address | None] = dict([*forwarded.items()][-_MAX_FORWARDED:])
        free = (
            a for port in count(_PROXY_PORT) if (a := Address("127.0.0.1", port)) not in forwarded
        )
        self._proxy = next(free)
        self._targets[self._proxy] = None
        self._gate = containment.gate_for(agent)
        self._env = env
        self._ours, self._theirs = socket.socketpair()
        self._serving = anyio.CancelScope()
        self.descriptor = self._theirs.fileno()

    def variables(self) -> dict[str, str]:
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://{self._proxy}")
        upper = proxies | {"NO_PROXY": _LOOPBACK}
        return upper | {k.lower(): v for k, v in upper.items()} | {"NODE_USE_ENV_PROXY": "1"}

    def wrap(self, argv: Sequence[str]) -> list[str]:
        addresses = " ".join(f"{inside.host}:{inside.port}" for inside in self._targets)
        python = [os.path.realpath(sys.executable), "-I", "-S", str(_FIRST_PROGRAM)]
        return [*python, str(self.descriptor), addresses, *argv]

    async def serve(self) -> None:
        """Call it once the process has started. It returns after `close`."""
        from pilotd.proxy.server import Proxy

        self._theirs.close()
        targets, proxy = list(self._targets.values()), Proxy(self._gate, self._env)
        with self._serving, self._ours, ExitStack() as listeners:
            await anyio.wait_readable(self._ours)
            numbers, descriptors, _, _ = socket.recv_fds(self._ours, len(targets), len(targets))
            async with anyio.create_task_group() as tasks:
                for number, descriptor in zip(numbers, descriptors, strict=False):
                    listener = listeners.enter_context(socket.socket(fileno=descriptor))
                    listener.set_inheritable(False)
                    tasks.start_soon(proxy.listen, listener, targets[number])

    def close(self) -> None:
        self._serving.cancel()

    def abandon(self) -> None:
        """In place of `serve`, for a process that did not start."""
        self._ours.close()
        self._theirs.close()


def _inside(address: Address) -> Address:
    return Address("127.0.0.1", address.port) if address.host == "localhost" else address
