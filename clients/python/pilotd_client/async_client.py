"""The async client."""

import os
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio
import msgspec

from pilotd_client.address import Address
from pilotd_client.connection import Connection
from pilotd_client.errors import ConnectionFailed
from pilotd_client.generated import AsyncNamespaces
from pilotd_client.lending import AsyncLoan, ToolHandler
from pilotd_client.link import LinkLost
from pilotd_client.subscription import AsyncSubscription
from pilotd_client.tasks import task_group
from pilotd_protocol import METHODS, Method

R = TypeVar("R")

_ATTEMPTS = 20


class AsyncClient(AsyncNamespaces):
    """Each method of the API is an attribute: `await client.plan.approve(plan_id, revision=1)`."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(self._invoke)
        self._connection = connection

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Call any method, with plain JSON values in and out."""
        return msgspec.json.decode(await self._request(method, dict(params or {})))

    def subscribe(
        self,
        *,
        after: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        types: Sequence[str] | None = None,
    ) -> AsyncSubscription:
        """Use as `async with client.subscribe(...) as events: async for event in events`."""
        params = {"after": after, "run_id": run_id, "plan_id": plan_id, "types": types}
        return AsyncSubscription(self._connection, params)

    async def lend(
        self,
        handler: ToolHandler,
        *,
        host: str,
        name: str,
        description: str,
        input_schema: Mapping[str, Any] | None = None,
        writes: bool = True,
        timeout: float = 60,
        workspace: str | os.PathLike[str] | None = None,
    ) -> AsyncLoan:
        """Offer `handler` to runs as the tool `HOST_NAME`. It is given a ToolCall."""
        params: dict[str, Any] = {
            "host": host,
            "name": name,
            "description": description,
            "writes": writes,
        }
        params |= {"input_schema": input_schema, "timeout": timeout, "workspace": workspace}
        loan = AsyncLoan(self._connection, _with_absolute_paths("tool.register", params), handler)
        await loan.open()
        return loan

    async def _invoke(self, method: Method[Any, R], params: dict[str, Any]) -> R:
        given = {name: value for name, value in params.items() if value is not None}
        return msgspec.json.decode(await self._request(method.name, given), type=method.result)

    async def _request(self, name: str, params: dict[str, Any]) -> msgspec.Raw:
        method = METHODS.get(name)
        params = _with_absolute_paths(name, params)
        if method and method.keyed and params.get("idempotency_key") is None:
            params["idempotency_key"] = secrets.token_hex(16)
        repeatable = method is not None and (method.keyed or not method.writes)
        failures = 0
        while failures < (_ATTEMPTS if repeatable else 1):
            link = await self._connection.link()
            began = anyio.current_time()
            try:
                return await link.request(name, params)
            except LinkLost:
                waited = anyio.current_time() - began
            # A long wait that is cut now and then is not a failing call.
            failures = failures + 1 if waited < 1 or not repeatable else 0
            if isinstance(params.get("timeout"), int | float):
                params["timeout"] = max(0, params["timeout"] - waited)
        raise ConnectionFailed(f"The connection was lost during {name}, which may have been done.")


def _with_absolute_paths(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(given)
    if params.get("workspace"):
        params["workspace"] = _absolute(params["workspace"])
    if isinstance(path := params.get("path"), str | os.PathLike):
        # The paths of a run or a plan are relative to its workspace.
        params["path"] = (
            os.fspath(path) if method.startswith(("run.", "plan.")) else _absolute(path)
        )
    if isinstance(params.get("files"), list | tuple):
        params["files"] = [_absolute(path) for path in params["files"]]
    for key in ("run", "plan"):
        if isinstance(inner := params.get(key), msgspec.Struct):
            inner = msgspec.structs.asdict(inner)
        if isinstance(inner, Mapping):
            params[key] = _with_absolute_paths(f"{key}.", inner)
    return params


def _absolute(path: Any) -> Any:
    is_path = isinstance(path, str | os.PathLike)
    return str(Path(os.path.expanduser(path)).absolute()) if is_path else path


@asynccontextmanager
async def connect_async(
    url: str | None = None,
    *,
    token: str | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    viewer: str | None = None,
    reconnect_timeout: float = 60,
    ca_file: str | os.PathLike[str] | None = None,
) -> AsyncIterator[AsyncClient]:
    """Connect to a daemon: by default the local one, or `PILOTD_URL`.

    `viewer` is the name under which the daemon keeps your archive, seen marks and drafts.
    A lost connection is dialled again for `reconnect_timeout` seconds. Reads, and calls that
    take an idempotency key, are then repeated; others raise ConnectionFailed.
    """
    async with task_group() as tasks:
        connection = Connection(
            Address.of(url, token, state_dir, ca_file), reconnect_timeout, viewer, tasks
        )
        await connection.link()
        yield AsyncClient(connection)
