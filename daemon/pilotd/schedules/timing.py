"""When a schedule is due. All times are in UTC."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from pilotd_protocol import base
from pilotd_protocol.decoding import BadInput, suggestion
from pilotd_protocol.durations import parse_duration

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def now() -> datetime:
    """The clock that schedules go by."""
    return base.now()


@dataclass(frozen=True)
class Timing:
    cron: str | None
    every: float | None
    timezone: str

    @classmethod
    def of(cls, cron: str | None, every: float | str | None, timezone: str | None) -> "Timing":
        """Raises BadInput."""
        if (cron is None) == (every is None):
            raise BadInput('Give either "cron" or "every".')
        if cron is not None and len(cron.split()) > 5:
            raise BadInput('cron: it has five fields, like "30 2 * * 1-5". For seconds, use every.')
        timing = cls(cron and " ".join(cron.split()), _seconds(every), _zone(timezone or "UTC"))
        if next(timing.after(now()), None) is None:
            raise BadInput(f'cron: "{cron}" never fires.')
        return timing

    def after(self, start: datetime) -> Iterator[datetime]:
        """An interval counts from `start`."""
        with suppress(OverflowError):
            last = start.astimezone(UTC)
            if self.every is not None:
                while True:
                    last += timedelta(seconds=self.every)
                    yield last
            for time in self._matches(last):
                # In an hour that the clocks repeat, a time of day can come round again.
                if (time := time.astimezone(UTC)) > last:
                    yield (last := time)

    def _matches(self, start: datetime) -> Iterator[datetime]:
        from cronsim import CronSim, CronSimError

        line = self.cron or ""
        try:
            return CronSim(
                _NICKNAMES.get(line, line[:500]), start.astimezone(ZoneInfo(self.timezone))
            )
        except (CronSimError, ValueError) as error:
            raise BadInput(
                f'cron: "{line[:100]}": {error}. Write minute, hour, day, month and weekday, '
                'like "30 2 * * 1-5".'
            ) from None


def _seconds(every: float | str | None) -> float | None:
    if isinstance(every, str):
        if (seconds := parse_duration(every)) is None:
            raise BadInput(
                f'every: "{every[:100]}" is not a duration. Write it like "15m" or "1h30m".'
            )
        every = seconds
    if every is not None and not 1 <= every <= 366 * 86_400:
        raise BadInput("every: it is from a second to a year.")
    return every


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in sorted(available_timezones())}
        if name.lower() in known:
            return known[name.lower()]
        hint = suggestion(name, known)
        hint = hint if hint.startswith("Did") else 'Write it like "Europe/Berlin".'
        raise BadInput(f'timezone: "{name[:100]}" is not known. {hint}') from None
