"""When a provider's limit resets, from the many ways in which providers say so. Pure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

# A later time is more likely a misreading than a limit that is worth waiting for.
_FURTHEST = timedelta(days=35)
_EPOCH_KEYS = ("resets_at", "resetsAt")

_DELAY_KEYS = ("resets_in_seconds", "retry_after", "retryAfter", "retryDelay")

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)"
_CUE = r"\b(?:again|retry|resets?|access)"
_DELAY = re.compile(rf"{_CUE} (?:in|after) ((?:{_AMOUNT}(?![a-z]),? ?(?:and )?)+)", re.I)
_EPOCH = re.compile(r"limit reached\|(\d{10})\b", re.I)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    rf"{_CUE} (?:at |on )?"
    r"(?:(?P<date>\d{4}-\d\d-\d\d)(?: at |[ T])"
    rf"|(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)[a-z]*,? (?:\d{{4}},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d)(?::\d\d)?)? ?(?P<half>[ap]m)?"
    r" ?(?:(?P<utc>UTC|Z\b)|\((?P<zone>[\w/+-]{1,50})\))?",
    re.I,
)


def reset_time(fields: Mapping[str, Any], text: str, now: datetime) -> datetime | None:
    """`fields` are an error's structured values by key, and count before its `text`."""
    with suppress(ValueError, OverflowError, OSError, KeyError):
        found = _from_fields(fields, now) or _from_words(text, now)
        if found and now < found <= now + _FURTHEST:
            return found.astimezone(UTC)
    return None


def _from_fields(fields: Mapping[str, Any], now: datetime) -> datetime | None:
    for key in _EPOCH_KEYS:
        if isinstance(epoch := fields.get(key), int | float):
            return datetime.fromtimestamp(epoch, UTC)
    for key in _DELAY_KEYS:
        if amount := re.fullmatch(r"(\d+(?:\.\d+)?)s?", str(fields.get(key))):
            return now + timedelta(seconds=float(amount[1]))
    return None


def _from_words(text: str, now: datetime) -> datetime | None:
    if delay := _DELAY.search(text):
        parts = re.findall(_AMOUNT, delay[1].lower())
        seconds = sum(float(n) * (0.001 if unit == "ms" else _UNITS[unit[0]]) for n, unit in parts)
        return now + timedelta(seconds=seconds)
    if epoch := _EPOCH.search(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    clock = _CLOCK.search(text)
    return _from_clock(clock, now) if clock else None


def _from_clock(clock: re.Match[str], now: datetime) -> datetime:
    """A time without a zone is the agent's local time, which is the daemon's."""
    zone = UTC if clock["utc"] else ZoneInfo(clock["zone"]) if clock["zone"] else None
    hour, today = int(clock["hour"]), now.astimezone(zone).replace(tzinfo=None)
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].lower() == "pm")
    day = datetime.fromisoformat(clock["date"]) if clock["date"] else today
    if clock["month"]:
        month = _MONTHS.index(clock["month"].lower()) + 1
        day = day.replace(today.year + (month < today.month), month, int(clock["day"]))
    # The seconds are not given, so the limit may last to the end of that minute.
    time = day.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    time += timedelta(minutes=1)
    # A time that has only just passed is a late reset, and not tomorrow's.
    if not (clock["date"] or clock["month"]) and time < today - timedelta(hours=1):
        time += timedelta(days=1)
    return time.replace(tzinfo=zone) if zone else time.astimezone()
