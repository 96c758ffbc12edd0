"""A job's records, as items of the run's transcript."""

import msgspec

from pilotd.backends.jobs import JobRecord
from pilotd.runs.host import RunHost
from pilotd.runs.remote.hold import JobHold
from pilotd.runs.structured import MAX_REPAIRS, REVISION_CHARS
from pilotd.text import TAIL_CHARS, ending, headline
from pilotd_protocol import Item, ItemKind, Role, Validation

_REMEMBERED_MESSAGES = 16
_REJECTED = "The server found that it does not fit the skill's output schema."


class Fold:
    def __init__(self, host: RunHost, hold: JobHold) -> None:
        self._host = host
        self._hold = hold
        self._record = host.record
        self._transcript = host.record.transcript

    async def take(self, entry: JobRecord) -> None:
        """The cursor commits with the item, so that none is lost or doubled."""
        attempt = self._hold.attempt
        if entry.seq > attempt.cursor and not self._record.stopping:
            attempt.cursor = entry.seq
            self._add(entry)
            self._hold.save()
            await self._host.room()

    def accept(self, result: object) -> None:
        text = ending(msgspec.json.encode(result).decode(), REVISION_CHARS)
        self._transcript.add(ItemKind.REVISION, text, status="valid")
        self._record.update(validation=Validation("valid", self._repairs, []))

    @property
    def _repairs(self) -> int:
        validation = self._record.run.validation
        return validation.repairs if validation else 0

    def _add(self, entry: JobRecord) -> None:
        transcript, attempt = self._transcript, self._hold.attempt
        match entry.kind:
            case "thought":
                transcript.add(ItemKind.THOUGHT, entry.text)
            case "tool" if entry.tool is not None:
                transcript.add_call(entry.tool)
                if entry.todos is not None:
                    self._host.todos(entry.todos)
                self._host.count_finished_call()
            case "shown" if entry.message_id in attempt.messages:
                self._restate(entry)
            case "message" | "shown":
                item = transcript.add(ItemKind.MESSAGE, entry.text, role=Role.ASSISTANT)
                recent = [*attempt.messages.items(), (entry.message_id, (item.id, item.created_at))]
                attempt.messages = dict(recent[-_REMEMBERED_MESSAGES:])
                attempt.last_message = ending(entry.text, REVISION_CHARS)
                self._answered(entry.text)
            case "rejected":
                errors = [_REJECTED]
                text = attempt.last_message
                transcript.add(ItemKind.REVISION, text, status="invalid", errors=errors)
                repairs = min(self._repairs + 1, MAX_REPAIRS)
                self._record.update(validation=Validation("invalid", repairs, errors))
            case "reply":
                transcript.add(ItemKind.MESSAGE, entry.text, role=Role.USER)
            case "notice":
                transcript.add(ItemKind.STATUS, entry.text)

    def _restate(self, entry: JobRecord) -> None:
        run = self._record.run
        if entry.text and entry.text != self._hold.attempt.last_message:
            item_id, created_at = self._hold.attempt.messages[entry.message_id]
            self._transcript.save(
                Item(
                    id=item_id,
                    seq=0,
                    run_id=run.id,
                    kind=ItemKind.MESSAGE,
                    role=Role.ASSISTANT,
                    created_at=created_at,
                    text=entry.text,
                )
            )
            self._answered(entry.text)

    def _answered(self, text: str) -> None:
        self._record.update(
            output_text=text[-TAIL_CHARS:],
            output_truncated=len(text) > TAIL_CHARS,
            summary=headline(text, 200),
        )
