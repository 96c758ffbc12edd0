"""Tokens and cost, which each agent reports over a different span."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Dialect
from pilotd_protocol import Usage


class Meter:
    def __init__(self, dialect: Dialect, earlier: Usage, elsewhere: Sequence[Usage] = ()) -> None:
        self.usage = earlier
        # What the model has done in the turn under way.
        self.responded = self.called_tools = False
        self._dialect = dialect
        self._elsewhere = elsewhere
        by_process = dialect.cost_covers == "process"
        self._cost_offset = (earlier.cost or 0) if by_process else -self._of_other_runs("cost")
        self._session_tokens = sum(usage.total_tokens or 0 for usage in (earlier, *elsewhere))

    def updated(self, update: wire.UsageUpdate) -> bool:
        """Take in a `usage_update`. Returns whether it marks a model response."""
        # opencode reports an empty context for a turn that was cut off.
        self._change(
            context_used=update.used or self.usage.context_used or update.used,
            context_limit=update.size or self.usage.context_limit,
        )
        if update.cost is not None:
            cost = max(self._cost_offset + update.cost.amount, self.usage.cost or 0)
            self._change(cost=cost, currency=update.cost.currency[:20])
        if self._dialect.round_mark != "token_rise":
            return self._dialect.round_mark == "usage_update"
        before, total = self._session_tokens, dig(update.meta, "totalTokens")
        self._session_tokens = total if isinstance(total, int) else before
        return self._session_tokens > before

    def turn_ended(self, report: Any, *, whole: bool) -> None:
        """Take in a turn's result. It is not `whole` if it failed or was cancelled."""
        cover = self._dialect.tokens_cover
        counted = cover == "chunk" or self.count(report)
        omitted = self._dialect.omits_tokens or (cover == "last_round" and self.called_tools)
        if omitted or (self.responded and not (whole and counted)):
            self._change(lower_bound=True)
        self.responded = self.called_tools = False

    def count(self, report: Any) -> bool:
        """Take in token counts. Returns whether there were any."""
        try:
            tokens = msgspec.convert(report, wire.Tokens)
        except msgspec.ValidationError:
            return False
        if tokens.total_tokens is None:
            tokens.total_tokens = tokens.input_tokens + tokens.output_tokens
        for name, count in msgspec.structs.asdict(tokens).items():
            held = getattr(self.usage, name) or 0
            whole = self._dialect.tokens_cover == "session"
            total = max(held, count - self._of_other_runs(name)) if whole else held + count
            self._change(**{name: total})
        return True

    def _of_other_runs(self, name: str) -> Any:
        """The part of a total for the whole session that is not this run's."""
        return sum(getattr(usage, name) or 0 for usage in self._elsewhere)

    def _change(self, **changes: Any) -> None:
        self.usage = msgspec.structs.replace(self.usage, **changes)
