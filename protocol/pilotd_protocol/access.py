"""Named tokens, and what each may do."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from pilotd_protocol.base import OpenEnum, Params, doc


class TokenScope(OpenEnum):
    """None implies another. `read` looks, `run` starts and steers work, `approve` decides what
    may be done, and `admin` runs the daemon."""

    READ = "read"
    RUN = "run"
    APPROVE = "approve"
    ADMIN = "admin"


class Token(Struct, kw_only=True):
    """A way in, with a name that goes on what it approves."""

    id: Annotated[str, doc("Its name.")]
    name: str
    scopes: list[TokenScope]
    secret: Annotated[str | None, doc("Only `token.create` returns it.")] = None
    created_by: str
    created_at: datetime
    revoked_at: datetime | None = None


class TokenCreate(Params, kw_only=True):
    name: Annotated[str, doc("Letters, digits, `.`, `_`, `@` and `-`.", max_length=64)]
    scopes: Annotated[list[TokenScope], doc("The caller must hold them."), Meta(min_length=1)]


class TokenRef(Params, kw_only=True):
    name: str
