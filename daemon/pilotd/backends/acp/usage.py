"""Tokens and cost, which each agent reports over a different span."""

from typing import Any

import msgspec

from pilotd.backends.acp import wire
from pilotd.backends.presets.preset import Dialect
from pilotd_protocol import Usage


class Meter:
    def __init__(self, dialect: Dialect, earlier: Usage) -> None:
        self.usage = earlier
        self._dialect = dialect
        self._earlier_cost = earlier.cost or 0 if dialect.cost_covers == "process" else 0
        self._session_tokens = earlier.total_tokens or 0

    def updated(self, update: wire.UsageUpdate) -> bool:
        """Take in a `usage_update`. Returns whether it marks a model response."""
        self._change(context_used=update.used, context_limit=update.size)
        if update.cost is not None:
            cost = max(self._earlier_cost + update.cost.amount, self.usage.cost or 0)
            self._change(cost=cost, currency=update.cost.currency[:20])
        if self._dialect.round_mark != "token_rise":
            return self._dialect.round_mark == "usage_update"
        before, total = self._session_tokens, wire.dig(update.meta, "totalTokens")
        self._session_tokens = total if isinstance(total, int) else before
        return self._session_tokens > before

    def count(self, report: Any) -> None:
        """Take in the token counts of a turn's result, or of a chunk."""
        try:
            tokens = msgspec.convert(report, wire.Tokens)
        except msgspec.ValidationError:
            return
        if tokens.total_tokens is None:
            tokens.total_tokens = tokens.input_tokens + tokens.output_tokens
        for name, count in msgspec.structs.asdict(tokens).items():
            held = getattr(self.usage, name) or 0
            whole = self._dialect.tokens_cover == "session"
            self._change(**{name: max(held, count) if whole else held + count})

    def _change(self, **changes: Any) -> None:
        self.usage = msgspec.structs.replace(self.usage, **changes)
