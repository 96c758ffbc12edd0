"""Fills in the defaults that a JSON Schema gives for what a caller left out. Pure."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pilotd.skills.schema_parts import (
    Schema,
    of_item,
    of_property,
    parts_of,
    properties_of,
    required_by,
)

_MAX_DEPTH = 32
# References can make a small schema describe more absent objects than there is time to visit.
_MAX_ABSENT_VISITED = 10_000
# Each try is a check in a process of its own.
_MAX_TRIED_ALONE = 50


class Default(NamedTuple):
    path: tuple[str | int, ...]
    value: Any


def missing_defaults(schema: Schema, given: dict[str, Any]) -> list[Default]:
    return list(_Search(schema).within([schema], given, (), frozenset()))


def with_defaults(
    given: dict[str, Any], defaults: list[Default], errors: Callable[[Any], list[str]]
) -> tuple[dict[str, Any], list[str]]:
    """The values, and their errors. A default that would itself cause an error is left out.

    JSON Schema does not require a default to be valid, and `"default": null` often is not.
    """
    filled = _filled(given, defaults)
    if not (found := errors(filled)) or not defaults:
        return filled, found
    remaining = errors(given)
    if set(found) <= set(remaining):
        return filled, found
    for default in defaults[:_MAX_TRIED_ALONE]:
        tried = _filled(given, [default])
        if set(found := errors(tried)) <= set(remaining):
            given, remaining = tried, found
    return given, remaining


def _filled(given: Any, defaults: list[Default]) -> Any:
    """Copies what it changes, since the caller's values are also the stored request."""
    copies: dict[tuple[str | int, ...], Any] = {(): given.copy()}
    for path, value in defaults:
        for length in range(1, len(path)):
            if (start := path[:length]) not in copies:
                holder = copies[start[:-1]]
                copies[start] = holder[start[-1]] = holder[start[-1]].copy()
        copies[path[:-1]][path[-1]] = value
    return copies[()]


class _Search:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._visits_left = _MAX_ABSENT_VISITED

    def within(
        self, schemas: list[Any], value: Any, path: tuple[str | int, ...], making: frozenset[int]
    ) -> Iterator[Default]:
        """`making` has the schemas whose defaults enclose this value."""
        if not isinstance(value, dict | list) or len(path) > _MAX_DEPTH:
            return
        parts = parts_of(schemas, self._root, value, certain=True)
        if isinstance(value, list):
            for index, item in enumerate(value if parts else ()):
                yield from self.within(of_item(parts, index), item, (*path, index), making)
            return
        for name, inner in value.items() if parts else ():
            yield from self.within(of_property(parts, name), inner, (*path, name), making)
        for name in dict.fromkeys(name for part in parts for name in properties_of(part)):
            if name not in value:
                yield from self._absent(of_property(parts, name), (*path, name), making)

    def _absent(
        self, schemas: list[Any], path: tuple[str | int, ...], making: frozenset[int]
    ) -> Iterator[Default]:
        parts = parts_of(schemas, self._root, {}, certain=True)
        own = next((part for part in parts if "default" in part), None)
        if own is not None and not isinstance(own["default"], dict | list):
            yield Default(path, own["default"])
            return
        self._visits_left -= 1
        # A schema that contains itself would have defaults without end.
        if self._visits_left < 0 or any(id(part) in making for part in parts):
            return
        value = own["default"] if own else {}
        inner = self.within(schemas, value, path, making | set(map(id, parts)))
        value = _filled(value, [Default(d.path[len(path) :], d.value) for d in inner])
        # An object with no default of its own is made of its fields' defaults, if they suffice.
        if own or (value and all(str(n) in value for part in parts for n in required_by(part))):
            yield Default(path, value)
