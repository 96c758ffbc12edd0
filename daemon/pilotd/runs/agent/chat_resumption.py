"""How a chat's agent learns what was said before: by resuming that conversation, or as text."""

from pilotd.errors import RunFailed
from pilotd.runs.agent.connection import AgentConnection
from pilotd.runs.agent.history import retell
from pilotd.runs.record import RunRecord
from pilotd.store.queries import Queries
from pilotd_protocol import FailureKind, ItemKind, PageParams, Reply, Role, Run


class ChatResumption:
    def __init__(self, record: RunRecord, queries: Queries, connection: AgentConnection) -> None:
        self._record = record
        self._run = record.run
        self._queries = queries
        self._connection = connection
        self._resumes_earlier_chat = False

    async def take_up_earlier_chat(self, earlier: list[Run]) -> None:
        """In the agent's own conversation if that is possible, and otherwise as text."""
        run = self._run
        if not earlier:
            return
        last = earlier[0]
        if run.turns:
            if run.session_id == last.session_id:
                self._connection.continue_from(earlier)
            return
        await self._record.committed()
        # A second chat from the same one must not see what the first has said since.
        is_first = await self._queries.first_to_continue(last) == run.id
        self._resumes_earlier_chat = True
        if is_first and last.resumable and last.turns and last.backend == run.backend:
            self._connection.continue_from(earlier)
        else:
            await self.retell_earlier_chat()

    async def retell_earlier_chat(self) -> bool:
        """Returns False if there is none, or it has been retold."""
        if not self._resumes_earlier_chat:
            return False
        self._resumes_earlier_chat = False
        self._connection.begin_anew()
        self._connection.history = await retell(self._queries, self._run)
        return True

    async def starts_anew(self, error: RunFailed) -> bool:
        """Some agents keep no session in which every turn failed. A new one gets its prompts."""
        run = self._run
        if error.failure.kind is not FailureKind.RESUME_FAILED or not run.queued_replies:
            return False
        await self._record.committed()
        page = await self._queries.transcript(PageParams(limit=100), run_id=run.id)
        asked = [item for item in page.items if item.role is Role.USER]
        notes = [item for item in page.items if item.kind is ItemKind.STATUS]
        failures = sum(note.status == "failed" for note in notes)
        if page.next_cursor or len(asked) + len(notes) < len(page.items) or failures < run.turns:
            return False
        first, *later = run.queued_replies
        text = "\n\n".join([*(item.text for item in asked), first.text])
        files = [*(path for item in asked for path in item.files or ()), *first.files]
        joined = Reply(text, files, label=first.label or first.text)
        self._record.update(turns=0, queued_replies=[joined, *later])
        return True
