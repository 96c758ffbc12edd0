"""The benchmark runs, and notices loss. Its figures are not judged here."""

import subprocess
import sys

import pytest

from tests.bench.stamps import Arrivals
from tests.support.tools import ROOT


@pytest.mark.timeout(600)
def test_the_measures_run():
    command = [sys.executable, "-m", "tests.bench", "--small", "--rounds", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "a cancel" in done.stdout.splitlines()[-1]


def test_a_stamp_arrives_with_its_last_piece():
    arrivals = Arrivals([(2_000_000, "#0@0;#1@"), (6_000_000, "0;")], 2)
    assert (arrivals.median_delay_ms, arrivals.seconds) == (4, 0.006)


@pytest.mark.parametrize("text", ["#0@1;#1@1;", "#0@1;#2@1;#1@1;", "#0@1;#1@1;#1@1;#2@1;"])
def test_a_lost_moved_or_doubled_chunk_fails_the_benchmark(text):
    with pytest.raises(AssertionError):
        Arrivals([(2, text)], 3)
