"""These folders' tests need a network namespace of their own, and so another process."""

import sys

import pytest

from tests.support import offline


@pytest.mark.timeout(800)
@pytest.mark.parametrize(
    ("folder", "flags"), [("contained", "-n0"), ("pools", "-n2"), ("daemon/plans", "-n2 --on-pool")]
)
def test_with_no_route_out(pytestconfig, folder, flags):
    pytest_ = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags.split()]
    assert offline.run([*pytest_, pytestconfig.rootpath / "tests" / folder]) == 0
