"""Deleting old runs and plans. Unapplied changes, steps' commits and skills are never touched."""

import math
import time

import anyio
import anyio.to_thread

from pilotd.backends.catalog import Catalog
from pilotd.logs import log
from pilotd.removing import remove_tree
from pilotd.runs.registry import Runs
from pilotd.state_folder import StateFolder, cache_name
from pilotd.store.database import Store
from pilotd.store.journal import new_id
from pilotd.workspaces.copies import Copies
from pilotd_protocol import Changes, Pruned

_FIRST_PASS, _BETWEEN_PASSES = 60, 3600


class Retention:
    def __init__(
        self, store: Store, catalog: Catalog, runs: Runs, copies: Copies, folder: StateFolder
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._runs = runs
        self._copies = copies
        self._folder = folder
        self._pruning = anyio.Lock()

    async def keep_pruning(self) -> None:
        await anyio.sleep(_FIRST_PASS)
        while True:
            try:
                await self.prune(None)
            except Exception:
                log.exception("retention.failed")
            await anyio.sleep(_BETWEEN_PASSES)

    async def prune(self, days: float | None) -> Pruned:
        days = self._catalog.config.retention_days if days is None else days
        before, pruner, pruned = time.time() - days * 86_400, self._store.pruner, Pruned()
        if math.isinf(days) or before < 0:
            return pruned
        async with self._pruning:
            await self._store.journal.committed()
            began = anyio.current_time()
            for plan_id in await pruner.old_plans(before):
                plan = await self._store.queries.plan(plan_id)
                if plan.changes is not Changes.DISCARDED and self._copies.holds_commits(plan):
                    continue
                await self._copies.remove(plan_id)
                await anyio.to_thread.run_sync(remove_tree, self._folder.work / plan_id)
                pruned.runs += await self._delete_runs(await pruner.runs_of(plan_id))
                await pruner.delete_plan(plan_id)
                pruned.plans += 1
            pruned.runs += await self._delete_runs(
                await self._without_commits(await pruner.old_runs(before))
            )
            await pruner.delete_the_rest(before)
            await self._delete_caches(before)
            seconds = round(anyio.current_time() - began, 3)
            if pruned != Pruned():
                log.info("retention.pruned", runs=pruned.runs, plans=pruned.plans, seconds=seconds)
        return pruned

    async def _without_commits(self, run_ids: list[str]) -> list[str]:
        """Removes the copies of the chats that it returns."""
        spared = set()
        for run_id in set(run_ids).intersection(self._copies.owners()):
            run = await self._store.queries.run(run_id)
            if "diff" in run.actions and self._copies.holds_commits(run):
                spared.add(run_id)
            else:
                await self._copies.remove(run_id)
        return [run_id for run_id in run_ids if run_id not in spared]

    async def _delete_runs(self, ids: list[str]) -> int:
        def remove_files() -> None:
            for run_id in ids:
                self._runs.log_of(run_id).remove()
                remove_tree(self._folder.work / run_id)

        await anyio.to_thread.run_sync(remove_files)
        await self._store.pruner.delete_runs(ids)
        return len(ids)

    async def _delete_caches(self, before: float) -> None:
        """Delete the caches with which no process has started lately, unless a run uses them."""
        runs = (live.record.run for live in self._runs.live.values())
        in_use = {cache_name(run.origin) for run in runs}
        for cache in sorted(self._folder.caches.glob("*")):
            if in_use.isdisjoint(cache.name.split("-")) and cache.stat().st_mtime < before:
                # Moved first, so that a run which starts now gets a whole new one.
                old = cache.rename(cache.with_name(new_id("old")))
                await anyio.to_thread.run_sync(remove_tree, old)
