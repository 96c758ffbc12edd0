"""The way out of a contained process's network namespace: listeners inside, served from here."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from typing import TYPE_CHECKING

import anyio
import anyio.to_thread

from pilotd.hosts import Address
from pilotd.processes.bubblewrap import OPENING_SECONDS, HeldCommand
from pilotd.processes.environment import loopback_unproxied
from pilotd.processes.launch import Containment, Launch
from pilotd.processes.listeners import Listeners

if TYPE_CHECKING:
    from pilotd.proxy.server import Proxy

# Above the ports that Linux hands out, and those that servers usually take.
PROXY_PORT = 61_080
_MAX_FORWARDED = 100


class Exits:
    """The listeners that a contained process gets. `env` may name an upstream proxy."""

    def __init__(self, containment: Containment, env: Mapping[str, str], first_port: int) -> None:
        agent = containment.agent
        wanted = [*containment.forwarded, *((agent.tools, *agent.configured) if agent else ())]
        # Each address on the machine's loopback gets the same port inside.
        forwarded = {_inside(a): a for a in wanted if a and a.port and a.is_loopback}
        # Where each leads. None stands for the proxy.
        self.targets: dict[Address, Address | None] = dict([*forwarded.items()][-_MAX_FORWARDED:])
        free = (
            a for port in count(first_port) if (a := Address("127.0.0.1", port)) not in forwarded
        )
        self.targets[proxy := next(free)] = None
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://{proxy}")
        proxies |= {name.lower(): value for name, value in proxies.items()}
        self.variables = proxies | loopback_unproxied({}) | {"NODE_USE_ENV_PROXY": "1"}
        assert containment.gate_for is not None
        self._gate = containment.gate_for(agent)
        self._env = env

    @classmethod
    def of(
        cls, launch: Launch, env: Mapping[str, str], first_port: int = PROXY_PORT
    ) -> "Exits | None":
        """None unless the process is contained, and may use the network."""
        confinement = launch.confinement
        if not (confinement and confinement.containment and confinement.network):
            return None
        given = {name: value for name, value in {**env, **launch.env}.items() if value}
        return cls(confinement.containment, given, first_port)

    def proxy(self) -> "Proxy":
        from pilotd.proxy.server import Proxy

        return Proxy(self._gate, self._env)


class PrivateNetwork:
    def __init__(self, exits: Exits) -> None:
        self._exits = exits
        self._listeners: dict[Address, socket.socket] = {}
        self._serving = anyio.CancelScope()

    async def open(self, held: HeldCommand, listeners: Listeners) -> None:
        """Raises OSError."""
        with anyio.fail_after(OPENING_SECONDS, shield=True):
            pid = await anyio.to_thread.run_sync(held.pid)
            self._listeners = await listeners.inside(pid, [*self._exits.targets])

    async def serve(self) -> None:
        """It returns after `close`."""
        proxy, targets = self._exits.proxy(), self._exits.targets
        with ExitStack() as open_, self._serving:
            async with anyio.create_task_group() as tasks:
                for inside, listener in self._listeners.items():
                    tasks.start_soon(proxy.listen, open_.enter_context(listener), targets[inside])

    def close(self) -> None:
        self._serving.cancel()


def _inside(address: Address) -> Address:
    return Address("127.0.0.1", address.port) if address.host == "localhost" else address
