"""The same tests run on two SSH hosts, and with `--cluster` on two Kubernetes nodes."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.daemon import SCRIPTED, SUPPORT
from tests.support.hosts import Hosts


def pytest_collection_modifyitems(config, items):
    other = "ssh" if config.option.cluster else "kubernetes"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture
def engine(idle_daemon, pytestconfig):
    folder = pytestconfig.option.cluster
    with closing(Cluster(idle_daemon, Path(folder)) if folder else Hosts(idle_daemon)) as engine:
        yield engine
        # While its nodes are there, so that it can remove its workers.
        idle_daemon.close()


@pytest.fixture
def start_daemon(idle_daemon, engine):
    """Starts a daemon whose plans work on the pool `lab`. `pool` adds to its table."""

    def start(pool=None, backends=None, profiles=None, **config):
        agents = {
            name: {**SCRIPTED, "command": ["python3", "-S", shutil.copy(path, idle_daemon.root)]}
            for name in ("scripted", "load")
            for path in [SUPPORT / f"{name}_agent.py"]
        }
        boxed = {"backend": "scripted", "autonomy": "auto"}
        own = {"boxed": boxed, "remote": boxed | {"pool": "lab"}}
        idle_daemon.configure(
            {
                "defaults": {"sandbox": "off"} if os.environ.get("BARE") else {},
                **config,
                "pools": {"lab": engine.pool | (pool or {})},
                "backends": agents | (backends or {}),
                "profiles": own | (profiles or {}),
            }
        )
        idle_daemon.plan_settings = {"isolation": "copy", "pool": "lab"}
        return idle_daemon.start()

    return start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
