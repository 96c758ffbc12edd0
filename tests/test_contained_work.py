"""The tests in `contained/` need a network namespace of their own, and so another process."""

import sys

import pytest

from tests.support import offline


@pytest.mark.timeout(600)
def test_contained_work(pytestconfig):
    tests = pytestconfig.rootpath / "tests/contained"
    assert offline.run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]) == 0
