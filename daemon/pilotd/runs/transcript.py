"""Joins chunks and partial updates into items, so that no client has to."""

from typing import Any

import msgspec

from pilotd.backends.interface import ToolUpdate
from pilotd.permissions.inspection import describe
from pilotd.store.journal import Journal
from pilotd.text import ending, headline
from pilotd_protocol import Item, ItemKind, Reply, Role, Run, ToolKind
from pilotd_protocol.base import now

# Even escaped six times over, a delta fits a frame of 1 MiB.
DELTA_CHARS = 128 * 1024
ITEM_CHARS = 8 << 20
# Tool calls kept for merging later updates into.
REMEMBERED_CALLS = 256
_GROWING_RESULT_CHARS = 32 * 1024
FINISHED = ("completed", "failed", "unfinished")


class Transcript:
    def __init__(self, journal: Journal, run: Run) -> None:
        self.bytes_written = 0
        self._journal = journal
        self._run = run
        self._stream: Item | None = None
        self._stream_key: object = None
        self._stream_chars = 0
        self._calls: dict[str, Item] = {}
        self._refused: dict[str, str] = {}
        # The calls that were still open when the last turn ended.
        self._earlier: set[str] = set()

    def add(self, kind: ItemKind, text: str, **fields: Any) -> Item:
        self._stream = None
        item = Item(
            id="", seq=0, run_id=self._run.id, kind=kind, created_at=now(), text=text, **fields
        )
        self.save(item)
        return item

    def add_message(self, message: Reply, **fields: Any) -> None:
        """Add a prompt or a reply, unless it is there already."""
        if not message.in_transcript:
            fields |= {"from_daemon": message.from_daemon, "files": message.files or None}
            self.add(ItemKind.MESSAGE, message.label or message.text, role=Role.USER, **fields)
            self.make_searchable(message.label or message.text)

    def make_searchable(self, text: str) -> None:
        """Call it with a whole prompt or answer, so that streaming costs the index nothing."""
        self._journal.search_index.add_to_run(self._run, text)

    def save(self, item: Item) -> None:
        self.bytes_written += self._journal.item(self._run, item)

    def stream(
        self, kind: ItemKind, text: str, key: str | None = None, parent_id: str | None = None
    ) -> bool:
        """Append to the open item of this kind and key. Returns whether a new one began."""
        item = self._stream if self._stream_key == (kind, key, parent_id) else None
        began = item is None
        for start in range(0, len(text), DELTA_CHARS):
            piece = text[start : start + DELTA_CHARS]
            if item is None or self._stream_chars + len(piece) > ITEM_CHARS:
                role = Role.ASSISTANT if kind is ItemKind.MESSAGE else None
                earlier = item.id if item else None
                item = self.add(kind, piece, role=role, parent_id=parent_id, continues=earlier)
                self._stream, self._stream_key = item, (kind, key, parent_id)
                self._stream_chars = 0
            else:
                self.bytes_written += self._journal.delta(self._run, item, piece)
            self._stream_chars += len(piece)
        return began

    def call(self, call_id: str) -> Item | None:
        return self._calls.get(call_id)

    def open_call_of(self, tool: str, arguments: object) -> str | None:
        """The agent's own call that most likely made this call of one of the daemon's tools."""
        open_ = {key: call for key, call in self._calls.items() if call.status not in FINISHED}
        named = [key for key, c in open_.items() if tool in f"{c.name} {c.text} {c.input}"]
        same = [key for key in named if str(arguments) in str(open_[key].input)]
        candidates = [key for key in same or named or open_ if key not in self._refused]
        return next(iter(candidates), None) if named or len(open_) == 1 else None

    def refuse(self, call_id: str, status: str, permission_id: str) -> None:
        """Note that a call was not allowed. It ends with `status`, even if the agent says more."""
        if call_id in self._calls:
            self._refused[call_id] = status
            self._calls[call_id].permission_id = permission_id

    def tool(self, update: ToolUpdate, *, cut_off: bool) -> tuple[Item, bool]:
        """Merge an update. Returns the call, and whether it is a new one.

        Agents report a call as completed also when it was denied, or the turn was `cut_off`.
        """
        known = self._calls.get(update.id)
        # Some models use one id for every call.
        if known is None or (update.announced and known.status in FINISHED):
            return self.add_call(update), True
        if update.status == "completed" and known.status != "completed":
            update.status = self._refused.get(update.id, "unfinished" if cut_off else "completed")
        merged = merge(known, update)
        if merged != known:
            self._calls[update.id] = merged
            self.save(merged)
        return merged, False

    def is_late(self, update: ToolUpdate) -> bool:
        """Whether an update is about a call of the turn before, whose record is closed."""
        late = update.id in self._earlier and update.id not in self._calls and not update.announced
        if update.status in FINISHED:
            self._earlier.discard(update.id)
        return late

    def end_turn(self) -> None:
        self._earlier = {key for key, call in self._calls.items() if call.status not in FINISHED}
        for call_id in list(self._calls):
            self._forget(call_id)

    def add_call(self, update: ToolUpdate) -> Item:
        self._stream = None
        if update.id in self._calls:
            self._forget(update.id)
        elif len(self._calls) >= REMEMBERED_CALLS:
            finished = (key for key, call in self._calls.items() if call.status in FINISHED)
            self._forget(next(finished, next(iter(self._calls))))
        item = self._calls[update.id] = self.unsaved_call(update)
        self.save(item)
        return item

    def unsaved_call(self, update: ToolUpdate) -> Item:
        blank = Item(
            id="",
            seq=0,
            run_id=self._run.id,
            kind=ItemKind.TOOL_CALL,
            created_at=now(),
            text="",
            name=headline(update.title or "tool"),
            tool_kind=ToolKind.OTHER,
            status="pending",
        )
        return merge(blank, update)

    def _forget(self, call_id: str) -> None:
        call, status = self._calls.pop(call_id), self._refused.pop(call_id, "unfinished")
        if call.status not in FINISHED:
            call.status = status
            self.save(call)


def merge(call: Item, update: ToolUpdate) -> Item:
    changes = {
        "name": update.name,
        "text": headline(update.title, 1000) if update.title else call.text or call.name,
        "tool_kind": update.kind,
        "status": update.status if update.status in ("pending", "in_progress", *FINISHED) else None,
        "input": update.input,
        "paths": update.paths,
        "diffs": update.diffs,
        "images": update.images or None,
        "result": update.result or _continued(call.result, update.more_result),
    }
    merged = msgspec.structs.replace(call, **{k: v for k, v in changes.items() if v is not None})
    detail = describe(merged)
    arguments = msgspec.json.encode(merged.input).decode() if merged.input else ""
    merged.input_summary = headline(detail.command or ", ".join(detail.paths) or arguments, 200)
    return merged


def _continued(result: str | None, more: str | None) -> str | None:
    """The whole result is stored with each update, so only the end of a growing one is kept."""
    return ending((result or "") + more, _GROWING_RESULT_CHARS, strip=False) if more else None
