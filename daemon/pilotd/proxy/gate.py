"""What the proxy asks before it connects."""

from dataclasses import dataclass
from typing import Protocol

from pilotd.hosts import Address


class NotServed(Exception):
    """Ends a connection with an HTTP status. The message is for whoever made it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gate(Protocol):
    """Its methods raise NotServed for what may not be reached."""

    async def admit(self, address: Address) -> bool:
        """Return once an address is allowed. The result says if that took a person."""

    async def screen(self, address: Address, resolved: list[Address]) -> list[Address]:
        """Those of an allowed name's IP addresses that may be connected to."""


@dataclass(frozen=True, kw_only=True)
class AgentHosts:
    """What an agent's own process needs of the network."""

    # From its settings, such as its model's. These may be private.
    configured: tuple[Address, ...] = ()
    # Entries as in `allow_hosts`: its maker's hosts, and those that it can do without.
    usual: tuple[str, ...] = ()
    unneeded: tuple[str, ...] = ()
    tools: Address | None = None
