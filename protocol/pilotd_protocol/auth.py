"""Signing in to a backend, and the terminal that some methods use.

None of this is in the event log: a sign-in lives in the daemon's memory, and is read from there.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from pilotd_protocol.base import Cursor, OpenEnum, PageParams, Params, doc
from pilotd_protocol.pending import AuthMethod, FileSlot

Secret = Annotated[
    Annotated[str, Meta(min_length=1, max_length=20_000)] | None,
    doc("A key, a code or a redirect URL."),
]
Credentials = Annotated[
    dict[str, Annotated[str, Meta(max_length=1 << 20)]] | None,
    doc("The text of each credentials file, under the name that is asked for."),
]
Patience = Annotated[float, doc("Seconds until it is returned as it stands.", ge=0, le=3600)]
Cells = Annotated[int, Meta(ge=1, le=1000)]


class SignInStatus(OpenEnum):
    """`working`: the backend has the next move. `waiting`: the person has. The rest are final."""

    WORKING = "working"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class SignIn(Struct, kw_only=True):
    """One attempt to sign in."""

    id: str
    backend: str
    run_id: str | None
    method: AuthMethod
    status: SignInStatus = SignInStatus.WORKING
    final: bool = False
    version: Annotated[int, doc("Rises with each change.")] = 0
    message: Annotated[str, doc("What the person should do.")] = ""
    url: Annotated[str | None, doc("To open in a browser. Always http or https.")] = None
    user_code: Annotated[str | None, doc("To enter there.")] = None
    takes: Annotated[
        str | None, doc("What `auth.submit` wants: `secret`, `credentials` or `confirmation`.")
    ] = None
    files: Annotated[list[FileSlot], doc("The credentials that it wants.")] = []
    terminal_id: str | None = None
    error: Annotated[str | None, doc("Why it failed, or why the last input was refused.")] = None
    deadline: datetime


class AuthMethods(PageParams, kw_only=True):
    run_id: Annotated[str | None, doc("A run that waits. Give this or `backend_id`.")] = None
    backend_id: str | None = None


class AuthStart(Params, kw_only=True):
    method_id: str
    run_id: Annotated[str | None, doc("A run that waits. Give this or `backend_id`.")] = None
    backend_id: str | None = None
    secret: Secret = None
    credentials: Credentials = None


class SignInRef(Params, kw_only=True):
    sign_in_id: str


class AuthSubmit(SignInRef, kw_only=True):
    secret: Secret = None
    credentials: Credentials = None


class AuthWait(SignInRef, kw_only=True):
    version: Annotated[int | None, doc("Return at a later one. Default: at the end.")] = None
    timeout: Patience = 60


class TerminalOutput(Struct, kw_only=True):
    """What a login command has printed, escape sequences and all."""

    terminal_id: str
    text: str
    next_offset: int
    ended: Annotated[bool, doc("Whether this is the last of it.")]
    exit_code: Annotated[int | None, doc("Negative for a signal.")]


class TerminalRef(Params, kw_only=True):
    terminal_id: str


class TerminalRead(TerminalRef, kw_only=True):
    offset: Annotated[Cursor, doc("The last reply's `next_offset`.")] = 0
    timeout: Patience = 60


class TerminalWrite(TerminalRef, kw_only=True):
    text: Annotated[str, doc("Keys as typed. Enter is a carriage return.", max_length=65_536)]


class TerminalResize(TerminalRef, kw_only=True):
    columns: Cells
    rows: Cells
