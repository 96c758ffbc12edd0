"""The same tests run on two SSH hosts, and with `--cluster` on two Kubernetes nodes."""

import pytest

from tests.support.daemon import Daemon
from tests.support.pool import pool_for


def pytest_collection_modifyitems(config, items):
    other = "ssh" if config.option.cluster else "kubernetes"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture
def idle_daemon(tmp_path):
    """`engine` gives it its pool, so `--on-pool` must not."""
    return Daemon(tmp_path)


@pytest.fixture
def engine(idle_daemon, pytestconfig):
    with pool_for(idle_daemon, pytestconfig.option.cluster) as engine:
        yield engine


@pytest.fixture
def start_daemon(idle_daemon, engine):
    """`pool` adds to the pool's table. Unlike in other folders, the sandbox is as by default."""

    def start(pool=None, profiles=None, **config):
        boxed = {"backend": "scripted", "autonomy": "auto"}
        profiles = {"boxed": boxed, "remote": boxed | {"pool": "lab"}, **(profiles or {})}
        own = {"defaults": {}, "pools": {"lab": pool or {}}, "profiles": profiles}
        idle_daemon.configure(own | config)
        return idle_daemon.start()

    return start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
