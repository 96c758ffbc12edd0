"""Lent tools, as one run gets them."""

from functools import partial
from typing import Any

import anyio.to_thread

from pilotd.backends.interface import MAX_INPUT_DEPTH, shallow
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.workplace import Workplace
from pilotd.tools.loans import Loans
from pilotd.tools.tool import Tool
from pilotd_protocol import LentTool, Run
from pilotd_protocol.decoding import BadInput


class LentTools:
    def __init__(
        self, run: Run, workplace: Workplace, loans: Loans, requests: OpenRequests
    ) -> None:
        self._run = run
        self._workplace = workplace
        self._loans = loans
        self._requests = requests

    def tools(self) -> list[Tool]:
        lent = [loan.tool for loan in self._loans.offered(self._run.origin).values()]
        usable = [
            tool for tool in lent if not (tool.writes and self._workplace.autonomy == "read_only")
        ]
        self._workplace.lent_tools.update(tool.id for tool in usable)
        return [Tool(t.id, t.description, t.input_schema, partial(self._call, t)) for t in usable]

    async def _call(self, tool: LentTool, arguments: dict[str, Any]) -> str:
        gone = BadInput(f"{tool.host} is not connected any more, so nothing was done.")
        if (loan := self._loans.offered(self._run.origin).get(tool.id)) is None:
            raise gone
        # A request shows no deeper than this, and a person must see all that they allow.
        if loan.tool.writes and shallow(arguments) != arguments:
            raise BadInput(f"The arguments are nested over {MAX_INPUT_DEPTH} deep.")
        await anyio.to_thread.run_sync(loan.check, arguments)
        permission = await self._requests.permit_lent(loan.tool, arguments)
        # The lender may have reconnected meanwhile. The answer does not hold for another's tool.
        now = self._loans.offered(self._run.origin).get(tool.id)
        if now is None or now.tool != loan.tool:
            raise gone
        return await now.call(arguments, self._run.id, permission.id if loan.tool.writes else None)
