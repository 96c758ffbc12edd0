"""A conversation as text, for an agent that cannot resume it."""

from contextlib import suppress

from pilotd.store.queries import Queries, every
from pilotd.text import ending
from pilotd_protocol import ItemKind, RpcError, Run

_HISTORY_CHARS = 100_000
_TOLD = (ItemKind.MESSAGE, ItemKind.TOOL_CALL)


async def retell(queries: Queries, run: Run) -> str:
    """The end of what was said in a run, and in those that it continues."""
    text = await _said_in(queries, run) if run.turns else ""
    # The first of them may have been deleted for their age.
    with suppress(RpcError):
        while run.continues and len(text) < _HISTORY_CHARS:
            run = await queries.run(run.continues)
            text = await _said_in(queries, run) + text
    return f"This conversation began earlier:\n\n{ending(text, _HISTORY_CHARS)}\n\nNow it goes on."


async def _said_in(queries: Queries, run: Run) -> str:
    lines = []
    for item in await every(queries.transcript, run_id=run.id, kinds=_TOLD):
        is_call = item.kind is ItemKind.TOOL_CALL
        said = f"{item.name} {item.input_summary} ({item.status})" if is_call else item.text
        lines += [] if item.status == "unsent" else [f"[{item.role or 'tool'}] {said}\n"]
    return "".join(lines)
