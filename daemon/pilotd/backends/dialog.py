"""A sign-in as its backend sees it: what to show the person, and what they hand back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import anyio
import msgspec

from pilotd.config.checking import is_web_address
from pilotd.masking import known_secrets
from pilotd.processes.terminal import Terminal
from pilotd_protocol import FileSlot, SignIn, SignInStatus

Takes = Literal["secret", "credentials", "confirmation"]


@dataclass(frozen=True, repr=False)
class Submission:
    secret: str = ""
    credentials: dict[str, str] = field(default_factory=dict)


class Dialog:
    def __init__(self, sign_in: SignIn) -> None:
        self.sign_in = sign_in
        self.method = sign_in.method
        self.terminal: Terminal | None = None
        self._submission: Submission | None = None
        self.changed = anyio.Event()

    def show(
        self,
        message: str,
        *,
        takes: Takes | None = None,
        url: str | None = None,
        user_code: str | None = None,
        files: list[FileSlot] | None = None,
        error: str | None = None,
    ) -> None:
        # What was handed in a moment ago has yet to be tried.
        self._change(
            status=SignInStatus.WAITING if self._submission is None else SignInStatus.WORKING,
            message=known_secrets.mask(message)[:4000],
            takes=takes,
            # A client opens it, so no other scheme may pass.
            url=url if url and is_web_address(url) else None,
            user_code=user_code,
            files=files or [],
            error=self.sign_in.error if error is None else known_secrets.mask(error)[:1000],
            terminal_id=self.terminal and self.terminal.id,
        )

    def submit(self, submission: Submission) -> None:
        self._submission = submission
        self._change(status=SignInStatus.WORKING, error=None)

    @property
    def has_submission(self) -> bool:
        return self._submission is not None

    def take(self) -> Submission | None:
        submission, self._submission = self._submission, None
        return submission

    async def submission(self) -> Submission:
        """Wait for what the person hands in. If the sign-in ends first, the caller is cancelled."""
        while (submission := self.take()) is None:
            await self.changed.wait()
        return submission

    def end(self, status: SignInStatus, error: str | None = None) -> None:
        """End the sign-in, unless it has ended."""
        self._submission = None
        error = error and known_secrets.mask(error)[:2000]
        self._change(status=status, final=True, error=error, takes=None, url=None, user_code=None)

    async def until(self, condition: Callable[[SignIn], bool]) -> SignIn:
        while not (self.sign_in.final or condition(self.sign_in)):
            await self.changed.wait()
        return self.sign_in

    def _change(self, **changes: object) -> None:
        changed = msgspec.structs.replace(self.sign_in, **changes)
        if not self.sign_in.final and (changed != self.sign_in or self._submission is not None):
            changed.version += 1
            self.sign_in = changed
            self.changed.set()
            self.changed = anyio.Event()


class SignInCount:
    """How often a backend has been signed in to. A run waits for it to pass what it started at."""

    def __init__(self) -> None:
        self.value = 0
        self._incremented = anyio.Event()

    def increment(self) -> None:
        self.value += 1
        self._incremented.set()
        self._incremented = anyio.Event()

    async def passed(self, value: int) -> None:
        while self.value <= value:
            await self._incremented.wait()
