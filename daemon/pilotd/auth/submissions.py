"""Checking what a person hands to a sign-in, and finding the secrets in it. Pure."""

import re
from urllib.parse import parse_qsl

from pilotd.backends.dialog import Submission, Takes
from pilotd_protocol import FileSlot
from pilotd_protocol.decoding import BadInput

_NAMED_SECRET = re.compile(
    r"""(?:key|token|secret|password|access|refresh)\w*["']?\s*[:=]\s*["']?([^\s"',]+)""",
    re.IGNORECASE,
)


def submission_of(secret: str | None, credentials: dict[str, str] | None) -> Submission:
    if secret is not None and not secret.strip():
        raise BadInput("secret: it is empty.")
    texts = {name: text.lstrip("\ufeff") for name, text in (credentials or {}).items()}
    return Submission((secret or "").strip(), texts)


def fitted(submission: Submission, takes: Takes | str, slots: list[FileSlot]) -> Submission:
    """A lone file fills a lone slot, whatever its name."""
    given = submission.credentials
    if (takes == "secret", takes == "credentials") != (bool(submission.secret), bool(given)):
        raise BadInput(
            f"This sign-in takes {'no parameters' if takes == 'confirmation' else takes}."
        )
    names = [slot.name for slot in slots]
    if len(given) == len(names) == 1:
        given = dict(zip(names, given.values(), strict=True))
    missing = [slot for slot in slots if slot.required and slot.name not in given]
    if missing or given.keys() - set(names):
        raise BadInput(f"credentials: give {', '.join(names)}.")
    return Submission(submission.secret, given)


def secrets_in(submission: Submission) -> list[str]:
    found = [submission.secret]
    found += [value for name, value in parse_qsl(found[0].partition("?")[2]) if name == "code"]
    for text in (submission.secret, *submission.credentials.values()):
        found += _NAMED_SECRET.findall(text)[:20]
    return found
