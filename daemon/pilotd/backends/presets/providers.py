"""Finds the addresses of an agent's models, and the variables of their keys, in its settings."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pilotd.backends.presets.session_setup import SessionFacts, lenient_json
from pilotd.hosts import Address

NAMES_AN_ADDRESS = re.compile(r"base_?url$|api_?base$", re.IGNORECASE)
_NAMES_A_VARIABLE = re.compile(r"env_?key$|_env_var$", re.IGNORECASE)
_VARIABLE = re.compile(r"\{env:(\w+)\}|\$\{(\w+)\}|\$(\w+)")


@dataclass(frozen=True, kw_only=True)
class Providers:
    # The parts of its settings that describe them.
    settings: tuple[Any, ...] = ()
    # Beside those of the preset.
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()

    def named_variables(self) -> list[str]:
        found = list(self.variables)
        for key, text in _texts(self.settings):
            found += [text] if _NAMES_A_VARIABLE.search(key) and text.isidentifier() else []
            found += map("".join, _VARIABLE.findall(text))
        return found

    def addresses(self, own_variables: Mapping[str, str]) -> list[Address]:
        def expanded(text: str) -> str:
            return _VARIABLE.sub(lambda m: own_variables.get("".join(m.groups("")), ""), text)

        texts = _texts((own_variables, self.settings))
        found = (
            Address.of_url(expanded(text)) for key, text in texts if NAMES_AN_ADDRESS.search(key)
        )
        return [address for address in found if address]


def read_settings(facts: SessionFacts, path: str) -> dict[str, Any]:
    """Empty if the file is missing or broken, which the agent will report itself."""
    try:
        text = facts.text(path)
        value = tomllib.loads(text) if path.endswith(".toml") else lenient_json(text)
    except tomllib.TOMLDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def parts_of(settings: Any, *keys: str) -> dict[str, Any]:
    return {key: settings.get(key) for key in keys} if isinstance(settings, dict) else {}


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every text in a nested value, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _texts(inner, name)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner, key)
