"""The benchmark. It fails if anything is lost or reordered, and never for being slow."""

import argparse
import os
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from tests.bench.measures import MEASURES
from tests.bench.report import HEAD
from tests.support import offline


class Bench:
    def __init__(self, root, rounds, small):
        self.small = small
        self._root = root
        self._rounds = rounds
        self._numbers = count()

    def folder(self):
        return self._root / str(next(self._numbers))

    def sized(self, full):
        return max(10, full // 100) if self.small else full

    def interleave(self, *trials):
        """The median of each trial, over rounds that take them in turn. The first warms up."""
        rounds = [[trial() for trial in trials] for _ in range(self._rounds + (not self.small))]
        return [
            tuple(map(median, zip(*results, strict=True)))
            if isinstance(results[0], tuple)
            else median(results)
            for results in zip(*rounds[-self._rounds :], strict=True)
        ]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"default: {', '.join(MEASURES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--small", action="store_true", help="tiny sizes, to check the benchmark")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(MEASURES):
        parser.error(f"no measure {unknown.pop()}. Choose from {', '.join(MEASURES)}")
    is_offline = offline.MARK in os.environ
    if not is_offline:
        print(HEAD, flush=True)
    for name in arguments.measures or MEASURES:
        if name in ("contained", "ssh") and not is_offline:
            sizes = ["--rounds", str(arguments.rounds), *["--small"] * arguments.small]
            assert offline.run([sys.executable, "-m", "tests.bench", *sizes, name]) == 0
            continue
        # /tmp is often in memory, where a sync costs nothing.
        root = Path(tempfile.mkdtemp(prefix="pilotd-bench-", dir=os.getenv("TMPDIR", "/var/tmp")))
        try:
            for row in MEASURES[name](Bench(root, arguments.rounds, arguments.small)):
                print(row, flush=True)
        finally:
            shutil.rmtree(root)


if __name__ == "__main__":
    main()
