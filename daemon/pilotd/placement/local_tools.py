"""The settings of the user's tools on this machine, as `placement.interface.UserTools`."""

from collections.abc import Sequence

import anyio

from pilotd.hosts import Address
from pilotd.processes.launcher import Launcher
from pilotd.processes.tool_settings import ToolSettings, ask_tools
from pilotd.proxy.indexes import download_hosts

_PLANS_KEPT = 100


class LocalTools:
    def __init__(self, settings: ToolSettings) -> None:
        self.env, self.indexes = settings.env, settings.indexes
        self._python_indexes = settings.python_indexes
        self._download_hosts: dict[str, set[Address]] = {}
        self._looking = anyio.Lock()

    async def download_hosts(self, denied: Sequence[str]) -> set[Address]:
        async with self._looking:
            for url in self._python_indexes - self._download_hosts.keys():
                if (index := Address.of_url(url)) and not index.entry_in(denied):
                    # The client may give up first, and its retry must not begin this again.
                    self._download_hosts[url] = set()
                    self._download_hosts[url] = await download_hosts(url)
        return {address for found in self._download_hosts.values() for address in found}


class ToolsByPlan:
    """Asking takes about a second, so it is done once for each plan."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._known: dict[str, LocalTools] = {}
        self._asking = anyio.Lock(fast_acquire=True)

    async def of(self, plan_id: str, project: str) -> LocalTools:
        if known := self._known.get(plan_id):
            return known
        async with self._asking:
            if plan_id not in self._known:
                self._known[plan_id] = LocalTools(await ask_tools(self._launcher, project))
                if len(self._known) > _PLANS_KEPT:
                    del self._known[next(iter(self._known))]
            return self._known[plan_id]
