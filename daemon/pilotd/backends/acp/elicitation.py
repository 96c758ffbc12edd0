"""An agent's question in mid-turn: ACP's form, as our fields."""

from typing import Annotated, Any

from msgspec import Meta, field

from pilotd.backends.acp.wire import Wire
from pilotd.backends.interface import Answer
from pilotd_protocol import Choice, FormField

_ACTIONS = {"answered": "accept", "declined": "decline", "cancelled": "cancel"}


class _Constant(Wire):
    const: str
    title: str = ""


class _Values(Wire):
    enum: Annotated[list[str], Meta(max_length=1000)] | None = None
    one_of: Annotated[list[_Constant], Meta(max_length=1000)] | None = None
    any_of: Annotated[list[_Constant], Meta(max_length=1000)] | None = None


class _Property(_Values):
    type: str = "string"
    title: str | None = None
    description: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    items: _Values | None = None
    default: str | int | float | bool | list[str] | None = None


class _Schema(Wire):
    properties: Annotated[dict[str, _Property], Meta(max_length=100)] = {}
    required: list[str] | None = None


class Elicitation(Wire):
    """A form to fill in, or a URL to visit. It has no session while the agent signs in."""

    message: str
    session_id: str | None = None
    url: str | None = None
    requested_schema: _Schema = field(default_factory=_Schema)

    def fields(self) -> list[FormField]:
        schema = self.requested_schema
        return [
            FormField(
                name=name,
                label=spec.title or name,
                description=spec.description,
                type=spec.type,
                required=name in (schema.required or ()),
                options=_options(spec.items or spec),
                minimum=spec.minimum,
                maximum=spec.maximum,
                default=spec.default,
            )
            for name, spec in schema.properties.items()
        ]


def elicitation_result(answer: Answer) -> dict[str, Any]:
    content = {"content": answer.value} if answer.outcome == "answered" and answer.value else {}
    return {"action": _ACTIONS[answer.outcome], **content}


def _options(values: _Values) -> list[Choice]:
    titled = [Choice(c.const, c.title or c.const) for c in values.one_of or values.any_of or ()]
    return titled or [Choice(value, value) for value in values.enum or ()]
