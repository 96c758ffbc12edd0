"""These folders' tests need a network namespace of their own, and so another process."""

import sys

import pytest

from tests.support import offline


@pytest.mark.timeout(800)
@pytest.mark.parametrize(("folder", "workers"), [("contained", "0"), ("pools", "2")])
def test_with_no_route_out(pytestconfig, folder, workers):
    pytest_ = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", workers]
    assert offline.run([*pytest_, pytestconfig.rootpath / "tests" / folder]) == 0
