"""Reading JSON and TOML that others wrote, with errors that say what to change."""

import codecs
import difflib
import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

T = TypeVar("T")


class BadInput(ValueError):
    """The message is fit to show to whoever wrote the input."""


def decode_json(data: bytes | str) -> Any:
    """Decode JSON. Half a surrogate pair, which JavaScript can write, becomes `?`."""
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            text = data if isinstance(data, str) else data.decode()
            return encodable(json.loads(text, parse_constant=_refuse_constant))
    except RecursionError:
        raise BadInput("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        hint = _syntax_hint(error.doc[: error.pos], error.doc[error.pos :])
        raise BadInput(
            f"{error.msg} (at line {error.lineno}, column {error.colno}){hint}"
        ) from None
    except UnicodeError:
        raise BadInput("the text is not UTF-8") from None
    except ValueError:
        raise BadInput("a number is NaN, infinite or too long") from None


def encodable(value: Any) -> Any:
    """A value from the standard library's JSON parser, made safe to encode as UTF-8."""
    return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


def decode_text(data: bytes) -> str:
    """A file's text, without its byte-order mark and with plain newlines.

    A file is UTF-8, unless its mark says UTF-16: version 0.1.0 stored such skills as they came.
    """
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not {encoding.upper()}. Save the file as UTF-8") from None
    if "\0" in text:
        raise BadInput("it holds NUL bytes. Save the file as UTF-8")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def decode_toml(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except RecursionError:
        raise BadInput("the TOML is nested too deeply") from None
    except ValueError as error:
        hint = ""
        if where := re.search(r"at line (\d+), column (\d+)", str(error)):
            line, column = text.split("\n")[int(where[1]) - 1], int(where[2]) - 1
            hint = _syntax_hint(line[:column], line[column:])
            # Only the key is quoted back: a value may be a secret.
            if not hint and (key := re.match(r"\s*([\w.-]+)\s*=", line)):
                hint = f'. Check the value of "{key[1]}"; text needs straight quotes'
        raise BadInput(f"not valid TOML: {error}{hint}") from None


def _syntax_hint(before: str, rest: str) -> str:
    if rest.startswith("```"):
        return ". Remove the Markdown fence"
    if rest.startswith(("//", "/*")):
        return ". Remove the comment"
    if rest.startswith(("}", "]")) and before.rstrip().endswith(","):
        return ". Remove the comma before it"
    if not rest[:1].isascii():
        return f". There is a {unicodedata.name(rest[0], 'stray character').lower()} there"
    return ""


def convert(value: Any, type_: type[T], at: str = "") -> T:
    """Validate decoded data. `at` is its place in a larger document."""
    try:
        return msgspec.convert(value, type_)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        path = path.removesuffix("`")
        place = (at + path).lstrip(".")
        message = _explain(problem, _type_at(type_, path))
        raise BadInput(f"{place}: {message}" if place else message) from None


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that names the likely choice, or else all of them."""
    names = list(choices)
    if close := difflib.get_close_matches(wrong[:100].lower(), names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names[:30])}." if names else "There are none to choose from."


def _explain(problem: str, expected: inspect.Type) -> str:
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        fields = expected.fields if isinstance(expected, inspect.StructType) else ()
        return f'unknown key "{found[1][:100]}". {suggestion(found[1], (f.name for f in fields))}'
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f'"{found[1]}" is required.'
    found = re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL)
    if found and isinstance(expected, inspect.LiteralType):
        choices = map(str, expected.values)
        return f'"{found[1][:100]}" is not a choice. {suggestion(found[1], choices)}'
    hint = ""
    if problem.startswith("Expected `array") and problem.endswith("`str`"):
        hint = ' Write a list, such as ["a", "b"].'
    elif problem.startswith("Expected `str") and problem.endswith(("`int`", "`float`", "`bool`")):
        hint = " Put the value in quotes."
    elif re.match("Expected `(int|float|bool)", problem) and problem.endswith("`str`"):
        hint = " Write it without quotes or a unit."
    return f"{problem[0].lower()}{problem[1:]}.{hint}"


def _type_at(root: type, path: str) -> inspect.Type:
    current = _bare(inspect.type_info(root))
    for name in re.findall(r"\.(\w+)|\[[^]]*\]", path):
        if isinstance(current, inspect.StructType):
            current = next((f.type for f in current.fields if f.name == name), current)
        elif isinstance(current, inspect.CollectionType):
            current = current.item_type
        elif isinstance(current, inspect.DictType):
            current = current.value_type
        current = _bare(current)
    return current


def _bare(type_: inspect.Type) -> inspect.Type:
    if isinstance(type_, inspect.Metadata):
        return _bare(type_.type)
    if isinstance(type_, inspect.UnionType):
        return _bare(type_.types[0])
    return type_
