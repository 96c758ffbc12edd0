"""What a tool is."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
import msgspec

from pilotd.config import McpServerConfig
from pilotd_protocol.decoding import convert

T = TypeVar("T")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    # Raises BadInput with a reason for the agent.
    call: Callable[[dict[str, Any]], Awaitable[str]]

    @classmethod
    def typed(
        cls, name: str, description: str, arguments: type[T], act: Callable[[T], Awaitable[str]]
    ) -> "Tool":
        schema: dict[str, Any] = msgspec.json.schema(arguments)["$defs"].popitem()[1]
        del schema["title"]
        return cls(name, description, schema, lambda given: act(convert(given, arguments)))


@dataclass
class RunTools:
    """The tools of one run. Those on loan come and go."""

    current: Callable[[], Sequence[Tool]] = list
    listed: anyio.Event = field(default_factory=anyio.Event)
    # All that the agent may have seen, so that one which has gone can say so.
    known: dict[str, Tool] = field(default_factory=dict)

    def expect_listing(self) -> None:
        self.listed = anyio.Event()

    def refresh(self) -> Sequence[Tool]:
        tools = self.current()
        self.known |= {tool.name: tool for tool in tools}
        return tools


@dataclass(frozen=True)
class ToolEndpoint:
    """How an agent reaches its run's tools: over HTTP, or through a program on stdio."""

    http: McpServerConfig
    stdio: McpServerConfig
    # Returns once the agent has fetched the list of them.
    listed: Callable[[], Awaitable[object]]
    # Each new process has to fetch it again.
    expect_listing: Callable[[], None]
    # Ends the access, once the agent has gone.
    close: Callable[[], object]
