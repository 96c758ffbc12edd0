"""Makes a call that carries an idempotency key safe to repeat."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from pilotd.keyed_locks import KeyedLocks
from pilotd.store.database import Store
from pilotd_protocol import (
    ErrorKind,
    Firing,
    Method,
    Permission,
    Plan,
    RpcError,
    Run,
    Schedule,
    Thread,
)


class Idempotency:
    def __init__(self, store: Store) -> None:
        self._store = store
        queries = store.queries
        self._read: dict[type, Callable[[str], Awaitable[Any]]] = {
            Run: queries.run,
            Plan: queries.plan,
            Permission: queries.permission,
            Schedule: queries.schedule,
            Firing: queries.firing,
            Thread: store.threads.get,
        }
        self._locks = KeyedLocks()

    async def once(
        self, method: Method[Any, Any], params: Any, act: Callable[[], Awaitable[Any]]
    ) -> Any:
        key: str = params.idempotency_key
        # Defaults are left out, so that a later version's new parameters keep old keys valid.
        defaults = {
            field.name: field.default_factory()
            if callable(field.default_factory)
            else field.default
            for field in msgspec.structs.fields(params)
        }
        given = {k: v for k, v in msgspec.structs.asdict(params).items() if v != defaults[k]}
        encoded = msgspec.json.encode([method.name, given], order="sorted")
        fingerprint = hashlib.sha256(encoded).hexdigest()
        async with self._locks.held(key):
            await self._store.journal.committed()
            earlier = await self._store.queries.idempotency_key(key)
            if earlier is None:
                result = await act()
                self._store.journal.idempotency_key(key, fingerprint, result.id)
                return result
        if earlier[0] != fingerprint:
            raise RpcError(
                ErrorKind.CONFLICT, "This idempotency_key was used for a different call."
            )
        return await self._read[method.result](earlier[1])
