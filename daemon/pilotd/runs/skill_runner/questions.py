"""A job's questions, and a person's replies on their way to the server."""

import os
from pathlib import Path

from pilotd.backends.jobs import MAX_REPLY_FILES, JobQuestion, Refused
from pilotd.runs.skill_runner.job import Job
from pilotd.runs.skill_runner.state import Answer
from pilotd.store.journal import new_id
from pilotd_protocol import (
    ErrorKind,
    FileSlot,
    ItemKind,
    PendingKind,
    Reply,
    RpcError,
    RunReply,
    RunStatus,
)
from pilotd_protocol.decoding import BadInput, suggestion


class JobQuestions:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._record = job.record

    def ask(self, asked: JobQuestion) -> None:
        record, current, question = self._record, self._job.current, asked.question
        if asked.number == current.answered:
            return
        pending = record.run.pending
        if asked != current.question or not pending or pending[0].kind is not PendingKind.QUESTION:
            current.question = asked
            self._job.save()
            fields = {"options": question.options, "files": question.files}
            timeout = record.limits.abandon_after
            pending = [record.pending(PendingKind.QUESTION, question.message, timeout, **fields)]
        record.move(RunStatus.WAITING_USER, pending=pending, question=question, synced=True)

    def reply(self, reply: RunReply) -> None:
        """Raises BadInput, and then the question stays open."""
        current = self._job.current
        asked = current.question
        if asked is None:
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That question is no longer open.")
        if reply.fields is not None or reply.decline:
            raise BadInput("Reply with text, an option_id or files, or cancel the run.")
        if reply.option_id not in (None, *asked.values):
            hint = suggestion(reply.option_id or "", asked.values)
            raise BadInput(f'option_id: "{(reply.option_id or "")[:100]}" is not an option. {hint}')
        files = _bind(reply.files, asked.question.files)
        value = "\n".join(filter(None, (reply.option_id, reply.text)))
        if reply.option_id and not (reply.text or files):
            value = asked.values[reply.option_id]
        labels = {option.id: option.label for option in asked.question.options}
        shown = "\n".join(filter(None, (labels.get(reply.option_id or ""), reply.text)))
        current.chosen = (str(value), shown) if reply.option_id else None
        current.answer, current.question = Answer(asked.number, new_id("reply"), value, files), None
        self._job.save(synced=True)
        down = self._record.run.status is RunStatus.DISCONNECTED
        status = RunStatus.DISCONNECTED if down else RunStatus.QUEUED
        self._record.move(status, pending=[], question=None)

    async def deliver(self) -> None:
        """Its key makes it safe to repeat."""
        current = self._job.current
        answer = current.answer
        assert answer is not None
        files = [(slot, Path(path)) for slot, path in answer.files]
        try:
            await self._job.server.reply(current.id, answer.number, answer.key, answer.value, files)
            current.answered = answer.number
        except (Refused, OSError) as error:
            if isinstance(error, Refused) and error.busy:
                return
            self._record.transcript.add(ItemKind.STATUS, f"The reply was not taken: {error}")
        current.answer = None
        self._job.save()

    def show_unsent(self) -> None:
        """Put a reply that the server never took in the transcript, as the run ends."""
        current = self._job.current
        if answer := current.answer:
            files = [path for _, path in answer.files]
            reply = Reply(str(answer.value), files, current.chosen[1] if current.chosen else None)
            self._record.transcript.add_message(reply, status="unsent")

    def close(self) -> None:
        """The job has gone on."""
        current = self._job.current
        if current.question is not None:
            current.question = None
            self._job.save()
            self._record.transcript.add(ItemKind.STATUS, "The question was settled on the server.")


def _bind(paths: list[str], slots: list[FileSlot]) -> list[tuple[str, str]]:
    """Each file takes the first free slot that accepts it."""
    if len(paths) > min(len(slots), MAX_REPLY_FILES):
        raise BadInput(f"files: this question takes {min(len(slots), MAX_REPLY_FILES) or 'none'}.")
    free, bound = list(slots), []
    for path in paths:
        slot = next((slot for slot in free if _accepts(slot, path)), None)
        if slot is None:
            wanted = ", ".join(f"{slot.name} ({slot.accept})" for slot in free)
            raise BadInput(f'files: "{os.path.basename(path)}" fits none of: {wanted}.')
        free.remove(slot)
        bound.append((slot.name, path))
    if bound and (missing := [slot.name for slot in free if slot.required]):
        raise BadInput(f"files: give one for {', '.join(missing)} too.")
    return bound


def _accepts(slot: FileSlot, path: str) -> bool:
    """Only suffixes are checked. Media types are the server's to judge."""
    kinds = tuple(kind.strip().lower() for kind in (slot.accept or "").split(","))
    return not all(kind.startswith(".") for kind in kinds) or path.lower().endswith(kinds)
