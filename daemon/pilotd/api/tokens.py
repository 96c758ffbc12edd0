"""Who holds a token, and what they may do. Only a token's hash is kept."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio
import msgspec

from pilotd.logs import log
from pilotd.state_folder import new_token
from pilotd.store.journal import Journal
from pilotd_protocol import ErrorKind, RpcError, Token, TokenCreate, TokenScope
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

OWNER = "owner"
# Records name these where they would name a token, so no token may be called so.
_RESERVED = (OWNER, "daemon", "planner")


@dataclass(frozen=True)
class Principal:
    name: str
    scopes: frozenset[TokenScope]
    revoked: anyio.Event = field(default_factory=anyio.Event)

    def require(self, scopes: Iterable[TokenScope], what: str) -> None:
        if self.revoked.is_set():
            raise RpcError(ErrorKind.FORBIDDEN, f'The token "{self.name}" is revoked.')
        if missing := [scope.value for scope in scopes if scope not in self.scopes]:
            raise RpcError(
                ErrorKind.FORBIDDEN,
                f"{what} needs the scope {' and '.join(missing)}. "
                f'The token "{self.name}" lacks that.',
                scopes=missing,
            )


class Tokens:
    def __init__(self, owner: str, stored: list[tuple[Token, str]], journal: Journal) -> None:
        self._journal = journal
        self._named = {token.name: (token, sha256) for token, sha256 in stored}
        self._valid = {_hash(owner): Principal(OWNER, frozenset(TokenScope))}
        for token, sha256 in stored:
            if token.revoked_at is None:
                self._valid[sha256] = Principal(token.name, frozenset(token.scopes))

    def principal_of(self, secret: str) -> Principal | None:
        """Whose token this is. It is looked up by hash, so timing reveals nothing of a secret."""
        return self._valid.get(_hash(secret))

    def listed(self) -> list[Token]:
        return [token for token, _ in self._named.values()]

    def create(self, params: TokenCreate, by: Principal) -> Token:
        name = params.name
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]*", name) or name.lower() in _RESERVED:
            raise BadInput(
                f"name: use letters, digits and . _ @ -, and none of {', '.join(_RESERVED)}."
            )
        by.require(params.scopes, "Giving it")
        if name in self._named and self._named[name][0].revoked_at is None:
            raise RpcError(ErrorKind.CONFLICT, f'A token is named "{name}". Revoke it first.')
        scopes, secret = [scope for scope in TokenScope if scope in params.scopes], new_token()
        token = Token(id=name, name=name, scopes=scopes, created_by=by.name, created_at=now())
        self._named[name] = token, _hash(secret)
        self._valid[_hash(secret)] = Principal(name, frozenset(scopes))
        self._journal.token(*self._named[name])
        log.info("token.created", name=name, scopes=[s.value for s in scopes], by=by.name)
        return msgspec.structs.replace(token, secret=secret)

    def revoke(self, name: str, by: str) -> Token:
        if name == OWNER:
            raise BadInput("To change the owner's token, delete its file and restart the daemon.")
        if name not in self._named:
            raise RpcError(ErrorKind.NOT_FOUND, f'No token is named "{name[:100]}".')
        token, sha256 = self._named[name]
        if token.revoked_at is None:
            token.revoked_at = now()
            self._journal.token(token, sha256)
            self._valid.pop(sha256).revoked.set()
            log.info("token.revoked", name=name, by=by)
        return token


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
