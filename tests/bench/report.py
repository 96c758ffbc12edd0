"""The table, as Markdown."""

from dataclasses import KW_ONLY, dataclass

HEAD = """\
A ratio is pilotd's figure divided by the one beside it. An absolute target is in the row's unit.

| Measure | pilotd | Beside | Ratio | Target | |
|---|---|---|---|---|---|"""


@dataclass
class Row:
    """`at_least` and `at_most` bound the ratio. `more_by` and `under` are in the row's unit."""

    name: str
    ours: float
    beside: str | None = None
    theirs: float | None = None
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None
    more_by: float | None = None
    under: float | None = None

    def __str__(self):
        cells = [self.name, _figure(self.ours), "", "", "", ""]
        if self.beside:
            ratio = self.ours / self.theirs if self.theirs else 0
            cells[2:4] = f"{self.beside}: {_figure(self.theirs)}", f"{ratio:.2f}"
        if self.at_least:
            cells[4:] = f"ratio: at least {self.at_least}", _verdict(ratio >= self.at_least)
        elif self.at_most:
            cells[4:] = f"ratio: at most {self.at_most}", _verdict(ratio <= self.at_most)
        elif self.more_by:
            met = self.ours - self.theirs <= self.more_by
            cells[3:] = "", f"absolute: at most {self.more_by} more", _verdict(met)
        elif self.under:
            cells[4:] = f"absolute: under {self.under}", _verdict(self.ours <= self.under)
        return f"| {' | '.join(cells)} |"


def _figure(value):
    return f"{float(f'{value:.3g}'):,g}" if value < 1000 else f"{float(f'{value:.3g}'):,.0f}"


def _verdict(met):
    return "met" if met else "**missed**"
