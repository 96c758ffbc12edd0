"""Lent tools, as one run gets them."""

from functools import partial
from typing import Any

import anyio.to_thread

from pilotd.backends.interface import MAX_INPUT_DEPTH, shallow
from pilotd.runs.host import RunHost
from pilotd.tools.loans import Loans
from pilotd.tools.tool import Tool
from pilotd_protocol import LentTool
from pilotd_protocol.decoding import BadInput


class Borrowing:
    def __init__(self, host: RunHost, loans: Loans) -> None:
        self._host = host
        self._run = host.record.run
        self._loans = loans

    def tools(self) -> list[Tool]:
        lent = [loan.tool for loan in self._loans.offered(self._run.origin).values()]
        usable = [tool for tool in lent if not (tool.writes and self._host.autonomy == "read_only")]
        self._host.brokered_tools.update(tool.id for tool in usable)
        return [Tool(t.id, t.description, t.input_schema, partial(self._call, t)) for t in usable]

    async def _call(self, tool: LentTool, arguments: dict[str, Any]) -> str:
        gone = BadInput(f"{tool.host} is not connected any more, so nothing was done.")
        if (loan := self._loans.offered(self._run.origin).get(tool.id)) is None:
            raise gone
        # A request shows no deeper than this, and a person must see all that they allow.
        if loan.tool.writes and shallow(arguments) != arguments:
            raise BadInput(f"The arguments are nested over {MAX_INPUT_DEPTH} deep.")
        await anyio.to_thread.run_sync(loan.check, arguments)
        permission = await self._host.permit_lent(loan.tool, arguments)
        # The lender may have reconnected meanwhile. The answer does not hold for another's tool.
        now = self._loans.offered(self._run.origin).get(tool.id)
        if now is None or now.tool != loan.tool:
            raise gone
        return await now.call(arguments, self._run.id, permission.id if loan.tool.writes else None)
