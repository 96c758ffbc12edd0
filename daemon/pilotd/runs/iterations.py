"""Counts model rounds, which ACP does not mark. Pure."""

from pilotd.backends.interface import RoundSign

# A call that is never reported as ended must not keep its round open for ever.
LATE_CALLS_PER_ROUND = 10


class Iterations:
    """A turn is at least one round. By default, so is a call that starts while none is open."""

    def __init__(self, cap: int | None, sign: RoundSign, earlier: int) -> None:
        self.cap = cap
        self._sign = sign
        self._earlier = earlier
        self._rounds = 0
        self._marks = 0
        self._call_rounds = 0
        self._open: set[str] = set()
        # Calls that began after one of the same round had run. None until one has.
        self._late: int | None = None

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
        self._earlier, self._rounds = self._begun, 1
        self._marks = self._call_rounds = 0
        self._open.clear()

    def turn_refused(self) -> None:
        """No model saw the prompt."""
        self._rounds = 0

    def marked(self) -> None:
        """Every response but the last called a tool, whether or not the agent showed the call."""
        self._marks += 1
        self._rounds = max(self._rounds, self._marks - 1)

    def call_began(self, call_id: str) -> None:
        if call_id in self._open:
            return
        if self._sign != "open_calls":
            self._rounds = max(self._rounds, self._marks + (self._sign == "calls_then_mark"))
        elif not self._open or self._late == LATE_CALLS_PER_ROUND:
            self._call_rounds += 1
            self._rounds = max(self._rounds, self._call_rounds)
            self._open, self._late = set(), None
        elif self._late is not None:
            self._late += 1
        self._open.add(call_id)

    def call_ran(self) -> None:
        self._late = self._late or 0

    def call_ended(self, call_id: str) -> None:
        if call_id in self._open:
            self._open.remove(call_id)
            self.call_ran()

    @property
    def _begun(self) -> int:
        return self._earlier + self._rounds
