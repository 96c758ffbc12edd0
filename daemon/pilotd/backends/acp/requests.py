"""Requests to an agent, with their errors as failures of a run."""

from typing import Any, TypeVar

import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.acp.failures import agent_failure, protocol_error
from pilotd.backends.acp.peer import AgentRefused, Peer
from pilotd.backends.presets.preset import Dialect
from pilotd_protocol import __version__

T = TypeVar("T")

_HELLO = {
    "protocolVersion": wire.PROTOCOL_VERSION,
    "clientCapabilities": {
        "fs": {"readTextFile": False, "writeTextFile": False},
        "terminal": False,
        "elicitation": {"form": {}, "url": {}},
        "auth": {"terminal": True},
        "session": {"configOptions": {"boolean": {}}},
    },
    "clientInfo": {"name": "pilotd", "version": __version__},
}


async def greet(peer: Peer) -> wire.Initialized:
    hello = await request(peer, "initialize", wire.Initialized, _HELLO)
    if hello.protocol_version != wire.PROTOCOL_VERSION:
        raise protocol_error(f"The agent speaks ACP version {hello.protocol_version}.")
    return hello


async def request(
    peer: Peer,
    method: str,
    type_: type[T],
    params: dict[str, Any],
    dialect: Dialect | None = None,
) -> T:
    try:
        return msgspec.json.decode(await peer.request(method, params), type=type_)
    except (msgspec.DecodeError, RecursionError) as error:
        raise protocol_error(f"The agent's answer to {method} is malformed: {error}") from None
    except AgentRefused as refusal:
        raise agent_failure(method, refusal.error, dialect) from None
