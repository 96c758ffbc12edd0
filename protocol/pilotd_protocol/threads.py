"""Threads: the runs and plans that a client shows as one conversation."""

from datetime import datetime
from typing import Annotated

from msgspec import Struct

from pilotd_protocol.base import KeyedParams, PageParams, Params, Seq, Workspace, doc


class Thread(Struct, kw_only=True):
    """It only groups. Its runs and plans are like any others."""

    id: str
    seq: Seq = 0
    title: Annotated[str, doc("Its first member's.")] = ""
    workspace: str
    members: Annotated[list[str], doc("Ids of runs and plans, oldest first.")] = []
    updated_at: datetime


class ThreadCreate(KeyedParams, kw_only=True):
    workspace: Workspace


class ThreadRef(Params, kw_only=True):
    thread_id: str


class ThreadAdd(KeyedParams, kw_only=True):
    thread_id: str
    run_id: Annotated[str | None, doc("Give this or `plan_id`.")] = None
    plan_id: str | None = None


class ThreadList(PageParams, kw_only=True):
    workspace: Workspace | None = None
