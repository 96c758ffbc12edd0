"""From a person's reply to the values of a question's fields. Pure."""

from collections.abc import Sequence
from typing import Any

from pilotd_protocol import Choice, FormField, RunReply
from pilotd_protocol.decoding import BadInput, suggestion

_YES_NO = [Choice("true", "Yes"), Choice("false", "No")]
_CONFIRMATION = FormField(name="reply", label="", type="boolean")


def quick_replies(fields: Sequence[FormField]) -> list[Choice]:
    """The first field's options, if picking one is a whole answer."""
    if any(field.required for field in fields[1:]):
        return []
    return _options(fields[0]) if fields else _YES_NO


def confirms(reply: RunReply) -> bool:
    """A question with no fields asks for a yes or a no, and other text is neither."""
    said = reply.option_id or reply.text
    return said is None or _picked(_CONFIRMATION, said) == "true"


def values_of(fields: Sequence[FormField], reply: RunReply) -> dict[str, Any]:
    given = dict(reply.fields or {})
    if reply.option_id is not None:
        offered = [choice.id for choice in quick_replies(fields)]
        if reply.option_id not in offered:
            hint = suggestion(reply.option_id, offered)
            raise BadInput(f'option_id: "{reply.option_id[:100]}" is not an option. {hint}')
        given[fields[0].name] = reply.option_id
    if reply.text:
        given[_field_for(reply.text, fields, given).name] = reply.text
    by_name = {field.name: field for field in fields}
    for name in given.keys() - by_name.keys():
        raise BadInput(f'fields: unknown field "{name[:100]}". {suggestion(name, by_name)}')
    if missing := [field.name for field in fields if field.required and field.name not in given]:
        raise BadInput(f"fields: give a value for {', '.join(missing)}.")
    return {name: _typed(by_name[name], value) for name, value in given.items()}


def as_shown(fields: Sequence[FormField], values: dict[str, Any]) -> str:
    """An answer in the words that the person saw: labels, and not ids."""
    answered = [field for field in fields if field.name in values]
    texts = []
    for field in answered:
        value = values[field.name]
        choices = [
            (one, _match(field, one)) for one in (value if field.type == "array" else [value])
        ]
        texts.append(", ".join(choice.label if choice else str(one) for one, choice in choices))
    if len(answered) == 1 and not any(field.required for field in fields if field not in answered):
        return texts[0]
    return "\n".join(f"{field.label}: {text}" for field, text in zip(answered, texts, strict=True))


def _field_for(text: str, fields: Sequence[FormField], given: dict[str, Any]) -> FormField:
    """Text that names an option picks it. Other text goes to the first field that is free."""
    open_fields = [field for field in fields if field.name not in given]
    if not open_fields:
        raise BadInput("text: the question has no field left for it.")
    fitting = (field for field in open_fields if not _options(field) or _match(field, text))
    return next(fitting, open_fields[0])


def _options(field: FormField) -> list[Choice]:
    return _YES_NO if field.type == "boolean" else field.options


def _match(field: FormField, value: Any) -> Choice | None:
    exact = (choice for choice in _options(field) if choice.id == value)
    word = str(value).strip().lower()
    loose = (c for c in _options(field) if word in (c.id.lower(), c.label.lower()))
    return next(exact, None) or next(loose, None)


def _picked(field: FormField, value: Any) -> str:
    if choice := _match(field, value):
        return choice.id
    hint = suggestion(str(value), (choice.id for choice in _options(field)))
    raise BadInput(f'{field.name}: "{str(value)[:100]}" is not an option. {hint}')


def _typed(field: FormField, value: Any) -> Any:
    if field.type == "boolean":
        return _picked(field, value) == "true"
    if field.type == "array":
        return [_picked(field, one) for one in (value if isinstance(value, list) else [value])]
    if field.options:
        return _picked(field, value)
    if field.type not in ("integer", "number"):
        if isinstance(value, str):
            return value
        raise BadInput(f"{field.name}: expected text.")
    try:
        number = (int if field.type == "integer" else float)(str(value))
    except ValueError:
        raise BadInput(f"{field.name}: expected {field.type}.") from None
    low = -(2**53) if field.minimum is None else field.minimum
    high = 2**53 if field.maximum is None else field.maximum
    if not low <= number <= high:
        raise BadInput(f"{field.name}: expected a number from {low:g} to {high:g}.")
    return number
