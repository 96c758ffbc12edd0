"""The page that Prometheus scrapes. It is put together only then."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pilotd import logs
from pilotd.api.call import Services
from pilotd_protocol import BackendState, PendingKind, __version__

Samples = Mapping[Any, float]


class _Collected(Collector):
    def __init__(self) -> None:
        self._families: list[Metric] = []

    def collect(self) -> Iterable[Metric]:
        return self._families

    def add(self, name: str, meaning: str, samples: Samples | float, labels: str = "") -> None:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"pilotd_{name}", meaning, labels=labels.split())
        for values, number in (samples if isinstance(samples, Mapping) else {(): samples}).items():
            family.add_metric(values, number)
        self._families.append(family)


async def page(services: Services, connections: int) -> str:
    waiting, _ = await services.store.inbox.read()
    pending = {(kind.value,): sum(p.kind is kind for p in waiting) for kind in PendingKind}
    runs = (live.record.run for live in services.runs.live.values())
    errors = {
        (name,): entry.known.state is BackendState.ERROR
        for name, entry in services.catalog.backends.items()
        if entry.installed
    }
    schedules = Counter(("paused" if s.paused else "active",) for s in services.schedules.all())
    counted = "event status backend"
    found = _Collected()
    found.add("info", "Its version.", {(__version__,): 1}, "version")
    found.add("healthy", "1 while /healthz answers 200.", services.health.problem() is None)
    found.add("events_total", "Log events.", dict(logs.counts.items()), counted)
    found.add(
        "event_seconds_total", "The sum of their seconds.", dict(logs.durations.items()), counted
    )
    found.add(
        "runs",
        "Unfinished runs.",
        Counter((r.backend, r.status.value) for r in runs),
        "backend status",
    )
    found.add("pending", "What waits for a person.", pending, "kind")
    found.add("backend_error", "1 if its last start or request failed.", errors, "backend")
    found.add("schedules", "Schedules.", {("active",): 0, ("paused",): 0, **schedules}, "state")
    found.add("notices_queued", "Not yet delivered.", services.notifier.backlog(), "target")
    found.add("connections", "Clients.", connections)
    found.add("disk_free_bytes", "On the state folder's disk.", services.folder.free_bytes())
    found.add("log_seq", "The last event's number.", services.store.log.head)
    registry = CollectorRegistry()
    registry.register(found)
    ProcessCollector(registry=registry)
    return generate_latest(registry).decode()
