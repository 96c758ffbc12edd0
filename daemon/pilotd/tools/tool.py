"""What a tool is."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio
import msgspec

from pilotd_protocol.decoding import convert


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[msgspec.Struct]
    # Raises BadInput with a reason for the agent.
    act: Callable[[Any], Awaitable[str]]

    @property
    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = msgspec.json.schema(self.arguments)["$defs"].popitem()[1]
        return {key: value for key, value in schema.items() if key != "title"}

    async def call(self, arguments: object) -> str:
        return await self.act(convert(arguments, self.arguments))


@dataclass(frozen=True)
class Kit:
    """The tools of one run."""

    tools: Sequence[Tool]
    listed: anyio.Event = field(default_factory=anyio.Event)
