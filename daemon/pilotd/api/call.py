"""What a handler is given, and the table that handlers join."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import anyio

from pilotd.api.callbacks import Callbacks
from pilotd.api.subscriptions import Subscriptions
from pilotd.api.tokens import Principal, Tokens
from pilotd.auth.service import SignIns
from pilotd.backends.catalog import Catalog
from pilotd.config.source import ConfigSource
from pilotd.notifications.notifier import Notifier
from pilotd.permissions.broker import Broker
from pilotd.placement.interface import OwnMachine
from pilotd.plans.delivering import Deliveries
from pilotd.plans.follow_ups import FollowUps
from pilotd.plans.report import Reports
from pilotd.plans.service import Plans
from pilotd.runs.controls import RunControls
from pilotd.runs.registry import Runs
from pilotd.runs.standalone import StandaloneRuns
from pilotd.schedules.service import Schedules
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.store.database import Store
from pilotd.store.journal import new_id
from pilotd.tools.loans import Loans
from pilotd.upkeep.backups import Backups
from pilotd.upkeep.doctor import Doctor
from pilotd.upkeep.health import Health
from pilotd.upkeep.retention import Retention
from pilotd_protocol import Method, Params, Reloaded

P = TypeVar("P", bound=Params)
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Services:
    store: Store
    catalog: Catalog
    broker: Broker
    runs: Runs
    standalone: StandaloneRuns
    controls: RunControls
    placement: OwnMachine
    plans: Plans
    follow_ups: FollowUps
    deliveries: Deliveries
    reports: Reports
    skills: Skills
    sign_ins: SignIns
    schedules: Schedules
    notifier: Notifier
    tokens: Tokens
    loans: Loans
    health: Health
    doctor: Doctor
    retention: Retention
    backups: Backups
    reload: Callable[[], Reloaded]
    folder: StateFolder
    config: ConfigSource
    started_at: datetime


class Reads:
    """The calls of one connection that are not worth finishing once it has closed."""

    def __init__(self) -> None:
        self._scopes: set[anyio.CancelScope] = set()
        self._abandoned = False

    @contextmanager
    def scope(self) -> Iterator[None]:
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            if self._abandoned:
                scope.cancel()
            try:
                yield
            finally:
                self._scopes.discard(scope)

    def abandon(self) -> None:
        self._abandoned = True
        for scope in self._scopes:
            scope.cancel()


class Viewer:
    """Whose archive, seen marks and drafts a connection uses."""

    def __init__(self) -> None:
        self.own = self.key = f"connection:{new_id('client')}"
        self.has_own_marks = False

    def marking(self) -> str:
        """Its key, for a mark that is about to be stored."""
        self.has_own_marks |= self.key == self.own
        return self.key

    def name(self, principal: str, name: str) -> None:
        self.key = f"named:{principal}:{name}"


@dataclass(frozen=True)
class Call:
    """One frame from one client."""

    services: Services
    caller: Principal
    subscriptions: Subscriptions
    reads: Reads
    viewer: Viewer
    callbacks: Callbacks
    after_reply: list[Callable[[], None]] = field(default_factory=list)

    @property
    def principal(self) -> str:
        return self.caller.name

    def optional_workspace(self, path: str | None) -> str | None:
        """The folder with its links followed, if one is given. Raises RpcError for a bad one."""
        return path and self.services.catalog.path_policy.workspace(path)


Handler = Callable[[Call, P], Awaitable[R]]
HANDLERS: dict[str, Handler[Any, Any]] = {}


def method(entry: Method[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    """A handler with an idempotency key must not await after its change: they commit together."""

    def register(handler: Handler[P, R]) -> Handler[P, R]:
        HANDLERS[entry.name] = handler
        return handler

    return register
