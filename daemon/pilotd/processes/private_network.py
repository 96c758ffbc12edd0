"""The way out of a contained process's network namespace: listeners inside, served from here."""

import json
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count

import anyio

from pilotd.hosts import Address
from pilotd.processes.environment import loopback_unproxied
from pilotd.processes.launch import Containment
from pilotd.processes.listeners import Listeners

# Above the ports that Linux hands out, and those that servers usually take.
_PROXY_PORT = 61_080
_MAX_FORWARDED = 100
_OPENING_SECONDS = 20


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
        self._listeners: dict[Address, socket.socket] = {}
        self._serving = anyio.CancelScope()
        # bubblewrap names its process on the first, and holds the command until the second ends.
        self._named, self._naming = socket.socketpair()
        self._held, self._holding = socket.socketpair()
        self.descriptors = self._naming.fileno(), self._held.fileno()
        self.options = [
            "--info-fd",
            str(self.descriptors[0]),
            "--block-fd",
            str(self.descriptors[1]),
        ]

    def variables(self) -> dict[str, str]:
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://{self._proxy}")
        proxies |= {name.lower(): value for name, value in proxies.items()}
        return proxies | loopback_unproxied({}) | {"NODE_USE_ENV_PROXY": "1"}

    async def open(self, listeners: Listeners) -> None:
        """Call it once bubblewrap has started. Raises OSError, with the command still held."""
        self._naming.close()
        info = b""
        with anyio.fail_after(_OPENING_SECONDS, shield=True):
            while b"}" not in info:
                await anyio.wait_readable(self._named)
                if not (more := self._named.recv(4096)):
                    raise OSError("bubblewrap did not start")
                info += more
            self._listeners = await listeners.inside(
                json.loads(info)["child-pid"], [*self._targets]
            )
        self.release()

    def release(self) -> None:
        for end in (self._named, self._naming, self._held, self._holding):
            end.close()

    async def serve(self) -> None:
        """It returns after `close`."""
        from pilotd.proxy.server import Proxy

        proxy = Proxy(self._gate, self._env)
        with ExitStack() as open_, self._serving:
            async with anyio.create_task_group() as tasks:
                for inside, listener in self._listeners.items():
                    tasks.start_soon(
                        proxy.listen, open_.enter_context(listener), self._targets[inside]
                    )

    def close(self) -> None:
        self._serving.cancel()


def _inside(address: Address) -> Address:
    return Address("127.0.0.1", address.port) if address.host == "localhost" else address
