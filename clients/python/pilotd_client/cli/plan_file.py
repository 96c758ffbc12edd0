"""Plan files, in TOML or JSON."""

import os
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from pilotd_client.cli.terminal import one_line
from pilotd_protocol import Plan, PlanDefinition, StepInput, StepSpec, StepStatus
from pilotd_protocol.decoding import BadInput, convert, decode_json, decode_text, decode_toml

EDITABLE = ("setup", "notes", "verify")
_EDITING_HELP = """\
# Reorder, add, change or remove steps. Only id and title are required.
# Other keys: instruction, tool_hint, depends_on = ["id"], command, check, profile, review.
# Save the file unchanged, or empty, to keep the plan as it is.
"""


class PlanFile(PlanDefinition, kw_only=True, omit_defaults=True):
    workspace: str | None = None


def example() -> bytes:
    return resources.files("pilotd_client.cli").joinpath("example.toml").read_bytes()


def read_plan(name: str) -> PlanFile:
    """`-` is standard input. Paths in the file are relative to the file."""
    try:
        plan = parse_plan(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    folder = Path(name).absolute().parent
    if plan.workspace is not None:
        plan.workspace = str(folder / os.path.expanduser(plan.workspace))
    plan.files = [str(folder / os.path.expanduser(path)) for path in plan.files]
    return plan


def parse_plan(content: bytes) -> PlanFile:
    text = decode_text(content)
    data: Any
    # The content decides, not the name. No TOML starts with a brace, or with `[` and a brace.
    if text.lstrip().removeprefix("[").lstrip().startswith(("{", "//", "/*")):
        try:
            data = decode_json(text)
        except BadInput as error:
            raise BadInput(f"not valid JSON: {error}") from None
    else:
        data = decode_toml(text)
    return convert({"steps": data} if isinstance(data, list) else data, PlanFile)


def steps_as_toml(plan: Plan) -> str:
    import tomli_w

    steps = plan.steps
    done = [one_line(step.id) for step in steps if step.status is StepStatus.COMPLETED]
    parts = [_EDITING_HELP + (f"# Completed, and kept: {', '.join(done)}\n" if done else "")]
    shared = {key: value for key in EDITABLE if (value := getattr(plan, key))}
    parts += [tomli_w.dumps(shared, multiline_strings=True)] if shared else []
    for step in steps:
        if step.status is not StepStatus.COMPLETED:
            fields = {k: v for k in StepSpec.__struct_fields__ if (v := getattr(step, k))}
            parts.append("[[steps]]\n" + tomli_w.dumps(fields, multiline_strings=True))
    return "\n".join(parts)


def only_steps(
    file: PlanFile, plan: Plan, changeable: Sequence[str] = EDITABLE
) -> list[StepInput] | None:
    """No other change in the file may seem to take effect."""
    for key, value in msgspec.to_builtins(file).items():
        is_same = key == "files" or value == msgspec.to_builtins(getattr(plan, key))
        if not (is_same or key in ("steps", "workspace", *changeable)):
            names = f"{', '.join(changeable[:-1])} and {changeable[-1]}"
            raise BadInput(f'this can change only the steps, {names}, not "{key}".')
    return file.steps
