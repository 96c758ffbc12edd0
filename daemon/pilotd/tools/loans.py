"""The tools that clients have lent, and the calls back to them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
import msgspec

from pilotd.config import BUILTIN_TOOLS
from pilotd.logs import log
from pilotd_protocol import (
    ErrorKind,
    LentTool,
    RpcError,
    ToolCall,
    ToolRef,
    ToolRegister,
    ToolResult,
)
from pilotd_protocol.decoding import BadInput, convert
from pilotd_protocol.durations import duration_text

MAX_TOOLS = 256
# The most that `ToolRegister.timeout` may be.
MAX_CALL_SECONDS = 3600
_ERRORS_SHOWN = 10
MAX_SCHEMA_BYTES = 64 * 1024

# Sends a request to one client, and returns its result. Raises BadInput, or ConnectionError.
Lender = Callable[[str, object], Awaitable[Any]]


@dataclass(frozen=True)
class Loan:
    tool: LentTool
    lender: Lender

    def check(self, arguments: object) -> None:
        from pilotd.json_schemas import misfits

        if errors := misfits(self.tool.input_schema, arguments, "arguments", _ERRORS_SHOWN):
            raise BadInput(" ".join(errors))

    async def call(self, arguments: dict[str, Any], run_id: str, permission_id: str | None) -> str:
        """Raises BadInput with a reason for the agent."""
        tool, began, status = self.tool, anyio.current_time(), "failed"
        call = ToolCall(
            host=tool.host,
            name=tool.name,
            workspace=tool.workspace,
            arguments=arguments,
            run_id=run_id,
            permission_id=permission_id,
        )
        doubt = " It may have been done." if tool.writes else ""
        try:
            with anyio.fail_after(tool.timeout):
                result = convert(await self.lender("tool.call", call), ToolResult, at="result")
            status = "completed"
            return result.text
        except TimeoutError:
            raise BadInput(
                f"{tool.host} did not answer within {duration_text(tool.timeout)}.{doubt}"
            ) from None
        except ConnectionError:
            raise BadInput(f"{tool.host} disconnected before it answered.{doubt}") from None
        except BadInput as error:
            raise BadInput(f"{tool.host} failed: {error}") from None
        finally:
            seconds = round(anyio.current_time() - began, 3)
            log.info("tool.called", tool=tool.id, run_id=run_id, status=status, seconds=seconds)


class Loans:
    def __init__(self) -> None:
        # By name, workspace and lender, oldest first. The newest of a name is the one on offer.
        self._loans: dict[tuple[str, str | None, Lender], Loan] = {}

    def listed(self) -> list[LentTool]:
        return list({key[:2]: loan.tool for key, loan in self._loans.items()}.values())

    def offered(self, workspace: str) -> dict[str, Loan]:
        """The tools lent for a folder, and those lent for all. On a clash the folder's wins."""
        loans = self._loans.items()
        return {
            name: loan
            for wanted in (None, workspace)
            for (name, where, _), loan in loans
            if where == wanted
        }

    def register(self, params: ToolRegister, principal: str, lender: Lender) -> LentTool:
        """Its schema has passed `check_schema`."""
        name, schema = _id(params.host, params.name), params.input_schema or {"type": "object"}
        if name in BUILTIN_TOOLS or self._lenders(name, params.workspace) - {principal}:
            raise RpcError(ErrorKind.CONFLICT, f'The name "{name}" is taken.')
        key = name, params.workspace, lender
        if self._loans.pop(key, None) is None and len(self._loans) >= MAX_TOOLS:
            raise RpcError(ErrorKind.OVERLOADED, f"{MAX_TOOLS} tools are on loan already.")
        given: dict[str, Any] = msgspec.structs.asdict(params) | {"input_schema": schema}
        tool = LentTool(id=name, principal=principal, **given)
        self._loans[key] = Loan(tool, lender)
        log.info("tool.lent", tool=name, writes=tool.writes, by=principal)
        return tool

    def unregister(self, params: ToolRef, lender: Lender) -> None:
        key = _id(params.host, params.name), params.workspace, lender
        if key not in self._loans:
            raise RpcError(ErrorKind.NOT_FOUND, f'This connection has not lent "{key[0]}".')
        del self._loans[key]

    def end_with(self, lender: Lender) -> None:
        self._loans = {key: loan for key, loan in self._loans.items() if loan.lender != lender}

    def _lenders(self, name: str, workspace: str | None) -> set[str]:
        """The tokens whose tool would hide this one, or be hidden by it, in some folder."""
        return {
            loan.tool.principal
            for (other, where, _), loan in self._loans.items()
            if other == name and (where == workspace or None in (where, workspace))
        }


def check_schema(schema: dict[str, Any]) -> None:
    """Blocks."""
    from pilotd.json_schemas import require_valid

    if len(msgspec.json.encode(schema)) > MAX_SCHEMA_BYTES or schema.get("type") != "object":
        raise BadInput(
            f'input_schema: it has "type": "object", and {MAX_SCHEMA_BYTES} bytes at most.'
        )
    require_valid(schema, "input_schema")


def _id(host: str, name: str) -> str:
    if "\n" in host + name:
        raise BadInput("host and name are lowercase words.")
    return f"{host}_{name}"
