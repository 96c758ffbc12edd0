"""A question as text, and a prompt as its answer: an editor has only its prompt box. Pure."""

from typing import Any

from pilotd_client.acp.updates import fenced
from pilotd_protocol import FormField, Pending


def how_to_answer(question: Pending) -> str:
    parts = []
    if question.options:
        choices = "\n".join(f"{option.id}: {option.label}" for option in question.options)
        parts.append(f"Reply with one of:\n{fenced(choices)}")
    if _is_form(question):
        lines = "\n".join(map(_field_line, question.fields))
        parts.append(f"{'Or give' if parts else 'Give'} each value on a line:\n{fenced(lines)}")
    if question.files:
        slots = "\n".join(f"{slot.name} {slot.accept or ''}".strip() for slot in question.files)
        parts.append(f"Attach, in this order:\n{fenced(slots)}")
    return "\n\n".join(parts)


def answer(question: Pending, text: str) -> dict[str, Any]:
    """The parameters of `run.reply`. Unless every line names a field, it is plain text."""
    fields = {field.name: field for field in question.fields}
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    given = {name.strip(): value.strip() for name, _, value in lines}
    if not (_is_form(question) and given.keys() <= fields.keys()):
        return {"interaction_id": question.id, "text": text}
    values = {
        name: [one.strip() for one in value.split(",")] if fields[name].type == "array" else value
        for name, value in given.items()
        if value
    }
    return {"interaction_id": question.id, "fields": values}


def _is_form(question: Pending) -> bool:
    return len(question.fields) > 1 or any(field.type == "array" for field in question.fields)


def _field_line(field: FormField) -> str:
    kind = (", " if field.type == "array" else " or ").join(o.id for o in field.options)
    about = field.description or field.label
    notes = [kind or field.type, "required" * field.required, about * (about != field.name)]
    return f"{field.name}: ({'; '.join(filter(None, notes))})"
