"""A contained run's connections. Each host and port is one request to the broker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
import anyio.abc

from pilotd.errors import RunFailed
from pilotd.hosts import Address
from pilotd.permissions.broker import ALLOW_OR_DENY, Asker, Broker, ExaminedCall, Request
from pilotd.permissions.inspection import why_refused
from pilotd.permissions.policy import Verdict
from pilotd.placement.interface import UserTools
from pilotd.proxy.gate import AgentHosts, NotServed
from pilotd.runs.permission_entry import PermissionEntry
from pilotd.runs.record import RunRecord
from pilotd_protocol import (
    FailureKind,
    ItemKind,
    Permission,
    PermissionStatus,
    RunStatus,
)

MAX_HOSTS, MAX_WAITING = 1000, 20
_REFUSALS_NAMED = 10
_AT_WORK = (RunStatus.RUNNING, RunStatus.WAITING_PERMISSION, RunStatus.WAITING_USER)
# The agent does without these, so a refusal is not worth a warning.
_UNNEEDED, _STARTING = "not_needed", "agent_starting"
_REMEDIES = {
    "private_address": "A private address needs an entry of its own in allow_hosts.",
    "network_off": "The config says network = false.",
    "too_many_requests": f"{MAX_WAITING} other hosts were waiting for an answer.",
}


class RunNetwork:
    def __init__(
        self, record: RunRecord, asker: Asker, broker: Broker, tasks: anyio.abc.TaskGroup
    ) -> None:
        self.record = record
        self.asker = asker
        self.broker = broker
        # What was refused, and might have been needed.
        self._refused: dict[Address, None] = {}
        self._tasks = tasks
        self._requests: dict[tuple[Address, Verdict | None], Request] = {}
        self._waiting: set[str] = set()
        self._closed = self._agent_starts = False

    @property
    def at_work(self) -> bool:
        return self.record.run.status in _AT_WORK and not self._agent_starts

    @contextmanager
    def starting_agent(self) -> Iterator[None]:
        self._agent_starts = True
        try:
            yield
        finally:
            self._agent_starts = False

    async def settle(self, address: Address, by_default: Verdict | None) -> bool:
        """Raise NotServed unless it is allowed. Returns whether it had to wait for a person."""
        request = self._requests.get((address, by_default)) or self._open(address, by_default)
        waits = not request.settled.is_set()
        await request.settled.wait()
        await self.broker.committed()
        if request.permission.status is not PermissionStatus.ALLOWED:
            raise NotServed(403, _refusal(request.permission))
        return waits

    def withdraw_all(self, why: str) -> None:
        """A later connection to such a host asks again."""
        for key, request in list(self._requests.items()):
            if not request.settled.is_set():
                del self._requests[key]
                request.withdraw(why)

    def close(self) -> None:
        self._closed = True
        self.withdraw_all("run_ended")

    def with_refusals(self, error: RunFailed) -> RunFailed:
        """Tools seldom say that the network was the cause: pip only finds no such package."""
        failure, names = error.failure, ", ".join(map(str, [*self._refused][:_REFUSALS_NAMED]))
        if not names or failure.kind is FailureKind.CANCELLED:
            return error
        message = f"{failure.message}\nIt was not let through to {names}."
        hint = f"{failure.hint} If it needs such a host, add that to allow_hosts."
        return RunFailed(failure.kind, message, hint, failure.retry_at)

    def _open(self, address: Address, by_default: Verdict | None) -> Request:
        if self._closed:
            raise NotServed(403, "The run has ended.")
        # The record stays whole, since nothing is reached that is not on it.
        if len(self._requests) >= MAX_HOSTS:
            raise NotServed(403, f"The run has asked for {MAX_HOSTS} hosts, which is the limit.")
        crowded = by_default is None and len(self._waiting) >= MAX_WAITING
        verdict = Verdict("deny", "too_many_requests") if crowded else by_default
        call = ExaminedCall.connection(self.asker.run, address, verdict)
        request = self.broker.open(self.asker, call, ALLOW_OR_DENY, None, self._changed(address))
        self._requests[address, by_default] = request
        if not request.settled.is_set():
            # Its deadline holds also when the connection that asked has gone.
            self._tasks.start_soon(request.outcome)
        return request

    def _changed(self, address: Address) -> Callable[[Permission], None]:
        entry = PermissionEntry(self.record)

        def changed(permission: Permission) -> None:
            self._waiting.discard(permission.id)
            if entry.item is None and permission.rule in (_UNNEEDED, _STARTING):
                return
            entry.update(permission, str(address))
            if permission.status is PermissionStatus.PENDING:
                self._waiting.add(permission.id)
            elif permission.status is not PermissionStatus.ALLOWED:
                self._refused[address] = None
                self.record.transcript.add(ItemKind.STATUS, _refusal(permission), status="warning")

        return changed


@dataclass
class ProcessGate:
    """A `Gate` for one process of a run. `agent` is None for a command."""

    network: RunNetwork
    tools: UserTools
    agent: AgentHosts | None

    async def admit(self, address: Address) -> bool:
        if self.agent and address == self.agent.tools:
            return False
        return await self.network.settle(address, await self._by_default(address))

    async def screen(self, address: Address, resolved: list[Address]) -> list[Address]:
        if self.agent and address == self.agent.tools:
            return resolved
        rules, trusted = self.network.asker.rules, self._is_configured(address)
        allowed = [
            ip
            for ip in resolved
            if not ip.entry_in(rules.deny_hosts)
            and (trusted or not ip.is_private or ip.entry_in(rules.allow_hosts))
        ]
        if not allowed:
            await self.network.settle(resolved[0], Verdict("deny", "private_address"))
        return allowed

    def _is_configured(self, address: Address) -> bool:
        """The user's own settings name it, so it counts as an entry of its own."""
        own = (*self.tools.indexes, *(self.agent.configured if self.agent else ()))
        return address.entry_in(map(str, own)) is not None

    async def _by_default(self, address: Address) -> Verdict | None:
        """None if it is for the rules, and then for a person."""
        agent, network = self.agent, self.network
        if agent and address.entry_in((*agent.usual, *map(str, agent.configured))):
            return Verdict("allow", "agent_host")
        if agent and network.asker.rules.network is False:
            return Verdict("deny", "network_off")
        if self._is_configured(address):
            return Verdict("allow", "package_index")
        if agent and address.entry_in(agent.unneeded):
            return Verdict("deny", _UNNEEDED)
        asker = network.asker
        unknown = network.at_work and network.broker.would_ask(asker, address)
        if unknown and address in await self.tools.download_hosts(asker.rules.deny_hosts):
            return Verdict("allow", "package_index")
        # As they start, agents look for updates and plugins, and go on when they are refused.
        return None if network.at_work else Verdict("deny", _STARTING)


def _refusal(permission: Permission) -> str:
    why = why_refused(permission)
    remedy = _REMEDIES.get(permission.rule or "", "")
    return f"A connection to {permission.detail.address} was refused ({why}). {remedy}".strip()
