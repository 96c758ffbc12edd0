"""The SDK's typed methods, from the method table."""

import keyword
import types
import typing
from collections import defaultdict
from typing import Annotated, Any, Literal

import msgspec

from pilotd_protocol import METHODS, Budget, Comment, Deliver, Method, Param, Params, StepInput
from pilotd_protocol.base import OpenEnum

# The client's `subscribe` and `lend` wrap these, since they belong to one socket.
_WRAPPED = {"event.subscribe", "event.unsubscribe", "tool.register", "tool.unregister"}

_HEAD = '''\
"""Generated from the method table by `make generate`. Do not edit."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Literal, Protocol, TypeVar

import pilotd_protocol as p
from pilotd_protocol import methods

R = TypeVar("R")


class AsyncInvoke(Protocol):
    async def __call__(self, method: p.Method[Any, R], params: dict[str, Any]) -> R: ...


class Invoke(Protocol):
    def __call__(self, method: p.Method[Any, R], params: dict[str, Any]) -> R: ...
'''


def sdk() -> str:
    namespaces: defaultdict[str, list[Method[Any, Any]]] = defaultdict(list)
    for name, method in METHODS.items():
        if name not in _WRAPPED:
            namespaces[name.partition(".")[0]].append(method)
    lines = [_HEAD]
    for prefix in ("Async", ""):
        constructor = f"    def __init__(self, invoke: {prefix}Invoke) -> None:"
        for namespace, methods in namespaces.items():
            lines += [f"class {prefix}{namespace.title()}Methods:", constructor]
            lines += ["        self._invoke = invoke"]
            lines += [_function(method, asynchronous=bool(prefix)) for method in methods]
        lines += [f"class {prefix}Namespaces:", constructor]
        lines += [f"        self.{n} = {prefix}{n.title()}Methods(invoke)" for n in namespaces]
    return "\n".join(lines)


def _function(method: Method[Any, Any], *, asynchronous: bool) -> str:
    fields = sorted(msgspec.structs.fields(method.params), key=lambda field: not field.required)
    subject = [f for f in fields[:1] if f.required and f.name.endswith("_id")]
    named = [_parameter(field) for field in fields[len(subject) :]]
    signature = ", ".join(["self", *map(_parameter, subject), *(["*", *named] if named else [])])
    values = ", ".join(f'"{field.name}": {field.name}' for field in fields)
    constant = method.name.upper().replace(".", "_")
    name = method.name.partition(".")[2]
    name += "_" if keyword.iskeyword(name) else ""
    define, wait = ("async def", "await ") if asynchronous else ("def", "")
    return (
        f"    {define} {name}({signature}) -> {_source(method.result)}:\n"
        f'        """{method.summary}"""\n'
        f"        return {wait}self._invoke(methods.{constant}, {{{values}}})"
    )


def _parameter(field: msgspec.structs.FieldInfo) -> str:
    annotation = _source(field.type).removesuffix(" | None")
    if field.name in ("workspace", "files", "path"):
        annotation = annotation.replace("str", "str | PathLike[str]")
    return f"{field.name}: {annotation}" + ("" if field.required else " | None = None")


def _source(type_: Any) -> str:
    origin, arguments = typing.get_origin(type_), typing.get_args(type_)
    if origin is Annotated:
        return _source(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " | ".join(_source(one) for one in arguments if one is not msgspec.UnsetType)
    if origin is Literal:
        return f"Literal{list(arguments)}"
    if origin is not None:
        name = "Sequence" if origin is list else _source(origin)
        return f"{name}[{', '.join(map(_source, arguments))}]"
    if type_ is StepInput:
        return "p.StepSpec | Mapping[str, Any]"
    if isinstance(type_, type) and issubclass(type_, Params):
        return f"p.{type_.__name__} | Mapping[str, Any]"
    if type_ in (Deliver, Param, Comment):
        return f"p.{type_.__name__} | Mapping[str, Any]"
    if type_ is Budget:
        return "p.Budget | Mapping[str, float]"
    if type_ is types.NoneType:
        return "None"
    if issubclass(type_, OpenEnum):
        return "str"
    return f"p.{type_.__name__}" if issubclass(type_, msgspec.Struct) else str(type_.__name__)
