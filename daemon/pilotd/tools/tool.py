"""What a tool is."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import anyio
import msgspec

from pilotd.config import McpServerConfig
from pilotd.logs import log
from pilotd_protocol.decoding import BadInput, convert

T = TypeVar("T")

# For agents that drop a tool named `ask_user`. With no underscore, no lent tool can have it.
ASK_USER_ALIAS = "question"


@dataclass(frozen=True)
class Outcome:
    text: str
    failed: bool = False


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

    async def outcome(self, arguments: dict[str, Any]) -> Outcome:
        try:
            return Outcome(await self.call(arguments))
        except BadInput as error:
            return Outcome(str(error), failed=True)
        except Exception:
            log.exception("tool.failed", tool=self.name)
            return Outcome("A fault in the daemon.", failed=True)


Caller = Callable[[Tool, dict[str, Any]], Awaitable[Outcome]]


@dataclass
class RunTools:
    """The tools of one run. Those on loan come and go."""

    current: Callable[[], Sequence[Tool]] = list
    listed: anyio.Event = field(default_factory=anyio.Event)
    # All that the agent may have seen, so that one which has gone can say so.
    known: dict[str, Tool] = field(default_factory=dict)
    # The names that this agent knows tools by, where they are not the usual ones.
    names: Mapping[str, str] = field(default_factory=dict)
    caller: Caller = Tool.outcome

    def adapt(self, names: Mapping[str, str], caller: Caller) -> None:
        self.names, self.caller = names, caller

    def expect_listing(self) -> None:
        self.listed = anyio.Event()

    def refresh(self) -> Sequence[Tool]:
        tools = [replace(t, name=self.names.get(t.name, t.name)) for t in self.current()]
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
    # Gives tools other names, and has calls made another way, for an agent that needs that.
    adapt: Callable[[Mapping[str, str], Caller], None]
