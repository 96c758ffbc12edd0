"""When a provider's limit resets, from the many ways in which providers say so. Pure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

# A later time is more likely a misreading than a limit that is worth waiting for.
_FURTHEST = timedelta(days=35)
# By key, without case or punctuation. A number under one of the first is Unix time.
_TIME_KEYS = ("resetsat", "resetat")
_DELAY_KEYS = {"resetsinseconds": 1, "retryafterms": 0.001, "retryafter": 1, "retrydelay": 1}
_LATEST_UNIX_SECONDS = 1e11

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_UNIT = "ms|weeks?|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s"
_AMOUNT = rf"(\d{{1,9}}(?:\.\d{{1,9}})?|an? ) ?({_UNIT})"
_CUE = r"\b(?:again|retry|resets?|access)"
_DELAY = re.compile(
    rf"(?:{_CUE} (?:in|after)|\bwait(?: for)?) (?:about |around |approximately |~)?"
    rf"((?:{_AMOUNT}(?![a-z]),? ?(?:and )?)+)",
    re.I,
)
_ISO_TIME = re.compile(rf"{_CUE} (?:at |on )?([\d-]{{10}}[ T][\d:.]+(?:Z|[+-]\d\d:?\d\d))", re.I)
# Hours from UTC.
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "JST": 9, "EST": -5, "EDT": -4}
_ZONES |= {"CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_EPOCH = re.compile(r"limit reached\|(\d{10})\b", re.I)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    rf"{_CUE} (?:at |on )?"
    r"(?:(?P<date>\d{4}-\d\d-\d\d)(?: at |[ T])"
    rf"|(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)[a-z]*,? (?:\d{{4}},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d)(?::\d\d)?)? ?(?P<half>[ap]m)?"
    rf" ?(?:\(?(?P<short>{'|'.join(_ZONES)})\b|\((?P<zone>[\w/+-]{{1,50}})\))?",
    re.I,
)


def reset_time(fields: Mapping[str, Any], text: str, now: datetime) -> datetime | None:
    """`fields` are an error's structured values by key, and count before its `text`."""
    named = {re.sub("[^a-z]", "", key.lower()): value for key, value in fields.items()}
    keys = [key for key in (*_TIME_KEYS, *_DELAY_KEYS) if key in named]
    readings = [partial(_from_field, key, str(named[key]), now) for key in keys]
    for read in (*readings, partial(_from_words, text, now)):
        with suppress(ValueError, OverflowError, OSError, KeyError, TypeError):
            if (found := read()) and now < found <= now + _FURTHEST:
                return found.astimezone(UTC)
    return None


def _from_field(key: str, value: str, now: datetime) -> datetime | None:
    if (amount := re.fullmatch(r"(\d+(?:\.\d+)?)s?", value)) is None:
        return (datetime.fromisoformat if value[:1].isdigit() else parsedate_to_datetime)(value)
    number = float(amount[1])
    if key in _DELAY_KEYS:
        return now + timedelta(seconds=number * _DELAY_KEYS[key])
    return datetime.fromtimestamp(number / (1000 if number > _LATEST_UNIX_SECONDS else 1), UTC)


def _from_words(text: str, now: datetime) -> datetime | None:
    if delay := _DELAY.search(text):
        seconds = sum(
            (1 if n.startswith("a") else float(n)) * (0.001 if unit == "ms" else _UNITS[unit[0]])
            for n, unit in re.findall(_AMOUNT, delay[1].lower())
        )
        return now + timedelta(seconds=seconds)
    if exact := _ISO_TIME.search(text):
        return datetime.fromisoformat(exact[1].upper())
    if epoch := _EPOCH.search(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    clock = _CLOCK.search(text)
    return _from_clock(clock, now) if clock else None


def _from_clock(clock: re.Match[str], now: datetime) -> datetime:
    """A time without a zone is the agent's local time, which is the daemon's."""
    zone: tzinfo | None = ZoneInfo(clock["zone"]) if clock["zone"] else None
    if clock["short"]:
        zone = timezone(timedelta(hours=_ZONES[clock["short"].upper()]))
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
