"""A job's records, as items of the run's transcript."""

import msgspec

from pilotd.backends.jobs import JobRecord
from pilotd.errors import at_cap
from pilotd.runs.answers import MAX_REPAIRS, REVISION_CHARS
from pilotd.runs.iterations import Iterations
from pilotd.runs.record import RunRecord
from pilotd.runs.skill_runner.job import Job
from pilotd.skills.output import DONE
from pilotd.text import TAIL_CHARS, ending, headline
from pilotd_protocol import Item, ItemKind, Role, Validation

_REMEMBERED_MESSAGES = 16
_REJECTED = "The server found that it does not fit the skill's output schema."


class JobTranscript:
    def __init__(self, record: RunRecord, job: Job) -> None:
        self._job = job
        self._record = record
        self._transcript = record.transcript
        self._iterations = Iterations(
            record.run.max_iterations, "open_calls", record.run.iterations
        )

    async def take(self, entry: JobRecord) -> None:
        """Add a record. The cursor commits with its item, so that none is lost or doubled."""
        current = self._job.current
        if entry.seq > current.cursor and not self._record.stopping:
            current.cursor = entry.seq
            self._add(entry)
            self._job.save()
            await self._record.wait_for_room()

    def release(self) -> None:
        """Show as it is an answer that the server has not restated, and now will not."""
        current = self._job.current
        if current.held is not None:
            held, current.held = current.held, None
            self._say(*held)
            self._job.save()

    def accept(self, result: object) -> None:
        text = ending(msgspec.json.encode(result).decode(), REVISION_CHARS)
        self._transcript.add(ItemKind.REVISION, text, status="valid")
        self._record.update(validation=Validation("valid", self._repairs, []))

    @property
    def _repairs(self) -> int:
        validation = self._record.run.validation
        return validation.repairs if validation else 0

    def _add(self, entry: JobRecord) -> None:
        transcript, current = self._transcript, self._job.current
        match entry.kind:
            case "thought":
                transcript.add(ItemKind.THOUGHT, entry.text)
            case "tool" if entry.tool is not None:
                transcript.add_call(entry.tool)
                if entry.todos is not None:
                    self._record.update(todos=entry.todos)
                # The server shows a call only when it is over, so each counts as a round.
                self._iterations.call_began("")
                self._iterations.call_ended("")
                self._record.update(iterations=self._iterations.used)
                if self._record.exhausted or self._iterations.exceeded:
                    self._record.stop(self._record.exhausted or at_cap(self._iterations.cap))
            case "shown" if current.held and current.held[0] == entry.message_id:
                raw, current.held = current.held[1], None
                self._say(entry.message_id, entry.text or raw)
            case "shown" if entry.message_id in current.messages:
                self._restate(entry)
            case "message" | "shown":
                self.release()
                current.last_message = ending(entry.text, REVISION_CHARS)
                # A client that only appends, as a terminal does, could not take the JSON back.
                if entry.kind == "message" and DONE in entry.text:
                    current.held = entry.message_id, entry.text
                else:
                    self._say(entry.message_id, entry.text)
            case "rejected":
                self.release()
                errors = [_REJECTED]
                text = current.last_message
                transcript.add(ItemKind.REVISION, text, status="invalid", errors=errors)
                repairs = min(self._repairs + 1, MAX_REPAIRS)
                self._record.update(validation=Validation("invalid", repairs, errors))
            case "reply":
                self.release()
                said, label = current.chosen or (None, "")
                text = label if entry.text == said else entry.text
                transcript.add(ItemKind.MESSAGE, text, role=Role.USER)
            case "notice":
                transcript.add(ItemKind.STATUS, entry.text)

    def _say(self, message_id: str, text: str) -> None:
        current = self._job.current
        item = self._transcript.add(ItemKind.MESSAGE, text, role=Role.ASSISTANT)
        recent = [*current.messages.items(), (message_id, (item.id, item.created_at))]
        current.messages = dict(recent[-_REMEMBERED_MESSAGES:])
        self._answered(text)

    def _restate(self, entry: JobRecord) -> None:
        run = self._record.run
        if entry.text and entry.text != self._job.current.last_message:
            item_id, created_at = self._job.current.messages[entry.message_id]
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
