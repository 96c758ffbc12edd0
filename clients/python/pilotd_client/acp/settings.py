"""The mode, model and effort that a person picks before a chat has begun."""

from contextlib import suppress
from typing import Any, Self

import anyio

from pilotd_client import AsyncClient, RpcError
from pilotd_client.acp import updates
from pilotd_client.acp.editor import Json
from pilotd_protocol import BackendState, Choice, Choices, Profile
from pilotd_protocol.decoding import BadInput

# An editor gives up on a session that takes long to open.
_PROBE_SECONDS = 15
# The daemon does not know what the agent would choose by itself.
_AGENTS_OWN = Choice("agent-default", "The agent's default")


class FirstSettings:
    def __init__(self, profile: Profile | None = None, choices: Choices | None = None) -> None:
        self._choices: dict[str, list[Choice]] = {}
        self._current: dict[str, str] = {}
        self._picked: set[str] = set()
        for name in updates.CATEGORIES:
            if offered := getattr(choices, f"{name}s", None):
                usual = getattr(profile, name) or _AGENTS_OWN.id
                first = _AGENTS_OWN if usual == _AGENTS_OWN.id else Choice(usual, usual)
                is_listed = any(choice.id == usual for choice in offered)
                self._choices[name] = offered if is_listed else [first, *offered]
                self._current[name] = usual

    @classmethod
    async def of(cls, client: AsyncClient, name: str | None) -> Self:
        """An agent says what it offers only once it has been started."""
        if name is not None:
            profile: Profile | None = await client.profile.get(name=name)
        else:
            profiles = (await client.profile.list(limit=1000)).items
            profile = next((one for one in profiles if one.default), None)
        if profile is None:
            return cls()
        # Whatever is wrong with the agent is better explained by the first prompt's run.
        with suppress(RpcError), anyio.move_on_after(_PROBE_SECONDS):
            backend = await client.backend.get(profile.backend)
            if backend.state is BackendState.IDLE and backend.limit is None:
                backend = await client.backend.connect(backend.id)
            return cls(profile, backend.choices)
        return cls()

    @property
    def options(self) -> list[Json]:
        return [updates.setting(n, self._current[n], c) for n, c in self._choices.items()]

    @property
    def picked(self) -> dict[str, Any]:
        """For `run.start`."""
        values = {name: self._current[name] for name in self._picked}
        return {name: value for name, value in values.items() if value != _AGENTS_OWN.id}

    def pick(self, name: str, value: str) -> None:
        if not any(choice.id == value for choice in self._choices.get(name, ())):
            raise BadInput(f'The option "{name[:100]}" has no value "{value[:100]}" now.')
        self._current[name] = value
        self._picked.add(name)
