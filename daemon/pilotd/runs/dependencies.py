"""The parts of the daemon that executors use."""

from dataclasses import dataclass

from pilotd.backends.catalog import Catalog
from pilotd.permissions.broker import Broker
from pilotd.placement.interface import OwnMachine
from pilotd.pools.service import Pools
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.store.journal import Journal
from pilotd.store.queries import Queries
from pilotd.tools.loans import Loans
from pilotd.workspaces.copies import Copies


@dataclass(frozen=True, kw_only=True)
class RunDependencies:
    journal: Journal
    queries: Queries
    catalog: Catalog
    broker: Broker
    placement: OwnMachine
    pools: Pools
    copies: Copies
    skills: Skills
    loans: Loans
    state: StateFolder
