"""Filling a plan's `params` with their arguments. Pure."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from pilotd_protocol import PlanCreate, StepSpec
from pilotd_protocol.decoding import BadInput, suggestion

S = TypeVar("S", bound=StepSpec)

_NAME = re.compile(r"[A-Za-z_]\w{0,63}", re.ASCII)
_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")
# With one of these, an argument would decide what a command runs.
_RESERVED = re.compile(r"PATH|HOME|PWD|IFS|ENV|PS4|SHELL\w*|BASH\w*|LD_\w+|PILOT\w+")
_VALUE_BYTES = 100_000


def values_of(plan: PlanCreate) -> dict[str, str]:
    """The text of each parameter. Raises BadInput."""
    names = [param.name for param in plan.params]
    for name in names:
        if not _NAME.fullmatch(name) or _RESERVED.fullmatch(name):
            raise BadInput(
                f'params: "{name[:100]}" cannot be a name. It becomes an environment variable, so '
                "use letters, digits and _, and none that the shell itself uses."
            )
        if names.count(name) > 1:
            raise BadInput(f'params: "{name}" is declared twice.')
    if unknown := next((name for name in plan.arguments if name not in names), None):
        hint = suggestion(unknown, names) if names else "It declares no params."
        raise BadInput(f'arguments: the plan has no parameter "{unknown[:100]}". {hint}')
    values = {}
    for param in plan.params:
        if (value := plan.arguments.get(param.name, param.default)) is None:
            about = f" ({param.description[:200]})" if param.description else ""
            raise BadInput(f'arguments: "{param.name}" is missing{about}, and has no default.')
        text = values[param.name] = str(value).lower() if isinstance(value, bool) else str(value)
        if "\0" in text or len(text.encode()) > _VALUE_BYTES:
            raise BadInput(
                f'arguments: "{param.name}" holds a NUL, or is over {_VALUE_BYTES} bytes.'
            )
    return values


def filled(plan: PlanCreate, values: Mapping[str, str]) -> PlanCreate:
    if not values:
        return plan
    refuse_in_commands({"setup": plan.setup, "verify": plan.verify}, values)
    texts = {key: _fill(getattr(plan, key), values) for key in ("goal", "title", "notes")}
    return replace(plan, steps=plan.steps and filled_steps(plan.steps, values), **texts)


def filled_steps(steps: Sequence[S], values: Mapping[str, str]) -> list[S]:
    for step in steps if values else ():
        lines = {"command": step.command, "check": step.check}
        refuse_in_commands(
            {f'{k} of the step "{step.id[:100]}"': v for k, v in lines.items()}, values
        )
    keys = ("title", "instruction", "input", "parameters") if values else ()
    return [replace(step, **{k: _fill(getattr(step, k), values) for k in keys}) for step in steps]


def refuse_in_commands(lines: Mapping[str, str | None], values: Mapping[str, str]) -> None:
    """Pasted into a command, an argument could run anything."""
    for where, line in lines.items():
        if name := next((n for n in _PLACEHOLDER.findall(line or "") if n in values), None):
            raise BadInput(f'The {where} has {{{{{name}}}}}. A command gets it as "${name}".')


def _fill(value: Any, values: Mapping[str, str]) -> Any:
    """Braces around any other word stay, since a text may be about templates."""
    if isinstance(value, dict):
        return {key: _fill(inner, values) for key, inner in value.items()}
    if isinstance(value, list):
        return [_fill(inner, values) for inner in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), value)
    return value
