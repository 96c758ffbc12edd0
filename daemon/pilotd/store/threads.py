"""Threads: runs and plans that a client has grouped. Changing one makes no event."""

import anyio
import msgspec

from pilotd.store.journal import new_id
from pilotd.store.log import EventLog
from pilotd.store.queries import position
from pilotd.store.reader import Reader
from pilotd.store.writer import Table, Writer
from pilotd_protocol import ErrorKind, Page, PageParams, RpcError, Thread
from pilotd_protocol.base import now

MAX_MEMBERS = 1000
_THREADS = Table("threads", ("id",), ("workspace", "used", "updated", "body"))


class Threads:
    def __init__(self, reader: Reader, writer: Writer, event_log: EventLog) -> None:
        self._reader = reader
        self._writer = writer
        self._log = event_log
        self._adding = anyio.Lock()

    def create(self, workspace: str) -> Thread:
        return self._save(Thread(id=new_id("thread"), workspace=workspace, updated_at=now()))

    async def get(self, thread_id: str) -> Thread:
        rows = await self._reader.rows("SELECT body FROM threads WHERE id = ?", thread_id)
        if not rows:
            raise RpcError(ErrorKind.NOT_FOUND, f'No thread has the id "{thread_id[:100]}".')
        return self._decode(rows[0][0])

    async def add(self, thread_id: str, member: str, title: str) -> Thread:
        async with self._adding:
            await self._writer.committed()
            thread = await self.get(thread_id)
            if len(thread.members) >= MAX_MEMBERS:
                raise RpcError(ErrorKind.OVERLOADED, f"A thread holds {MAX_MEMBERS} members.")
            thread.members = list(dict.fromkeys([*thread.members, member]))
            thread.title, thread.updated_at = thread.title or title, now()
            return self._save(thread)

    async def page(self, page: PageParams, workspace: str | None) -> Page[Thread]:
        where = {"n < ?": position(page), "workspace = ?": workspace, "used = ?": True}
        rows, more = await self._reader.page("threads", "body", where, page.limit, descending=True)
        items = [self._decode(body) for (body,) in rows]
        return Page(items=items, next_cursor=str(more) if more else None, seq=self._log.head)

    def _decode(self, body: bytes) -> Thread:
        thread = msgspec.json.decode(body, type=Thread)
        thread.seq = self._log.head
        return thread

    def _save(self, thread: Thread) -> Thread:
        thread.seq, updated = self._log.head, thread.updated_at.timestamp()
        row = (
            thread.id,
            thread.workspace,
            bool(thread.members),
            updated,
            msgspec.json.encode(thread),
        )
        self._writer.put(_THREADS, row)
        return thread
