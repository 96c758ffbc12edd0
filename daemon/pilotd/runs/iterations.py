"""Counts model rounds, which ACP does not mark."""


class Iterations:
    """A turn is at least one round. A tool call that starts while none is open begins another."""

    def __init__(self, cap: int | None) -> None:
        self.cap = cap
        self._begun = 0
        self._open: set[str] = set()
        self._turn_has_calls = False

    @property
    def used(self) -> int:
        return self._begun if self.cap is None else min(self._begun, self.cap)

    @property
    def spent(self) -> bool:
        return self.cap is not None and self._begun >= self.cap

    @property
    def exceeded(self) -> bool:
        return self.cap is not None and self._begun > self.cap

    def turn_began(self) -> None:
        self._begun += 1
        self._open.clear()
        self._turn_has_calls = False

    def call_began(self, call_id: str) -> None:
        if self._turn_has_calls and not self._open:
            self._begun += 1
        self._turn_has_calls = True
        self._open.add(call_id)

    def call_ended(self, call_id: str) -> None:
        self._open.discard(call_id)
