"""What programs may rely on, and what counts as breaking it."""

import argparse
import re
import subprocess

import msgspec

import pilotd_client
import pilotd_protocol
from pilotd.config import Config
from pilotd_client.cli.main import build_parser
from pilotd_protocol.openrpc import openrpc_document
from tests.support.daemon import BIN

_PROSE = ("description", "summary", "title", "message", "version")
# Maps whose keys are names, to which more may be added.
_NAMED = ("properties", "schemas", "$defs", "errors", "x-notifications", "x-callbacks", "mapping")
# Each depends on other parameters now, so a schema cannot give it.
_DEFAULTS_IN_WORDS = ("/isolation/schema/default", "/isolation/default")


def current():
    """By file name."""
    usage = subprocess.check_output([BIN / "pilotd", "--help"], text=True)
    names = [
        *(f"{m.__name__}.{name}" for m in (pilotd_protocol, pilotd_client) for name in m.__all__),
        *(f"pilotd {flag}" for flag in re.findall(r"--[\w-]+", usage)),
        *_words(build_parser()[0], "pilotctl"),
    ]
    whole = {
        "openrpc.json": openrpc_document(),
        "config.schema.json": msgspec.json.schema(Config),
        "names.json": sorted(set(names)),
    }
    return msgspec.json.decode(msgspec.json.encode(whole))


def breaks(old, new, sent=None, at=""):
    """Every difference that is not an addition. `sent` names the types that clients send."""
    sent = _sent_types(old) if sent is None else sent
    key = at.rpartition("/")[2]
    if type(old) is not type(new):
        yield f"{at} changed"
    elif isinstance(old, dict):
        named = key in _NAMED and not at.endswith("/properties/" + key)
        for name in (name for name in old | new if named or name not in _PROSE):
            if name not in new:
                if not f"{at}/{name}".endswith(_DEFAULTS_IN_WORDS):
                    yield f"{at}/{name} was removed"
            elif name in old:
                yield from breaks(old[name], new[name], sent, f"{at}/{name}")
            elif not named:
                yield f"{at}/{name} is a new condition"
    elif key in ("methods", "params") and isinstance(old, list):
        before, after = ({one["name"]: one for one in side} for side in (old, new))
        yield from breaks(before, {n: after[n] for n in after if n in before}, sent, f"{at}/*")
        added = (one for name, one in after.items() if name not in before)
        yield from (
            f"{at}/{one['name']} is new and required" for one in added if one.get("required")
        )
    elif key in ("", "enum", "required") and isinstance(old, list):
        yield from (f"{at}/{one} was removed" for one in old if one not in new)
        if key == "required" and (at.split("/")[-2] in sent or "$defs" in at):
            yield from (f"{at}/{one} is new and required" for one in new if one not in old)
    elif isinstance(old, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from breaks(*pair, sent, f"{at}/{number}")
    elif old != new:
        yield f"{at} changed"


def _sent_types(document):
    def referred(part):
        return set(re.findall(r'schemas/(\w+)"', msgspec.json.encode(part).decode()))

    if "methods" not in document:
        return set()
    found, fresh = set(), referred([method["params"] for method in document["methods"]])
    while fresh:
        found |= fresh
        fresh = referred([document["components"]["schemas"][name] for name in fresh]) - found
    return found


def _words(parser, command):
    yield command
    for action in parser._actions:
        yield from (f"{command} {flag}" for flag in action.option_strings if flag[:2] != "-h")
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _words(inner, f"{command} {name}")
