"""Looking after the daemon."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from pilotd_protocol.base import Params, Seq, doc
from pilotd_protocol.pending import Pending


class Reloaded(Struct, kw_only=True):
    """A config that has been put in force."""

    config_path: str | None
    needs_restart: Annotated[list[str], doc("Changed keys that only a restart applies.")]


class Check(Struct, frozen=True):
    """One thing that the daemon tried."""

    name: str
    status: Annotated[str, doc("`ok`, `warning` or `error`.")]
    message: str
    hint: str = ""


class Diagnosis(Struct):
    """What works, and what does not."""

    checks: list[Check]


class DaemonBackup(Params, kw_only=True):
    path: Annotated[str, doc("A folder to create, on the daemon's machine.")]


class Backup(Struct, kw_only=True):
    """A copy of the state folder."""

    path: str
    bytes: int
    unreadable: Annotated[list[str], doc("What a run left that could not be read. At most 100.")]
    seq: Seq


class DaemonPrune(Params, kw_only=True):
    days: Annotated[
        Annotated[float, Meta(ge=0)] | None, doc("The age to delete from. Default: the config's.")
    ] = None


class Pruned(Struct, kw_only=True):
    """How much was deleted."""

    runs: int = 0
    plans: int = 0


class NotificationTest(Params, kw_only=True):
    name: Annotated[str, doc("Of a table under `notifications` in the config.")]


class Notice(Struct, kw_only=True):
    """The body of a webhook, and the standard input of a notification's command."""

    id: Annotated[str, doc("The same for each retry.")]
    type: Annotated[str, doc("`waiting`, `failed`, `finished` or `test`.")]
    time: datetime
    title: str
    message: str
    status: Annotated[str | None, doc("Of the run, plan or firing; `paused` for a schedule.")] = (
        None
    )
    run_id: str | None = None
    plan_id: str | None = None
    schedule_id: str | None = None
    pending: Pending | None = None
    workspace: Annotated[str | None, doc("The user's folder.")] = None
    report: Annotated[str | None, doc("Of a plan that has ended, in Markdown.")] = None
