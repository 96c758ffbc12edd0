import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.survival")

from tests.on_pool import suits_pool  # noqa: E402
from tests.quick import is_added, is_quick  # noqa: E402
from tests.slow import SLOW  # noqa: E402
from tests.support import acp_schema, offline  # noqa: E402
from tests.support.daemon import Daemon  # noqa: E402
from tests.support.pool import pool_for  # noqa: E402
from tests.support.tools import search_path  # noqa: E402

# test_in_namespaces.py runs them, with no route out.
collect_ignore = [] if offline.MARK in os.environ else ["contained", "pools"]
# These need the guest of `make test-systemd`.
collect_ignore += ["systemd"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--agents", default="opencode", help="real agents to run: names, or all")
    parser.addoption(
        "--long", action="store_true", help="survival and fuzz tests at their full length"
    )
    parser.addoption("--quick", action="store_true", help="only the tests that quick.py chooses")
    parser.addoption("--on-pool", action="store_true", help="the tests that on_pool.py chooses")
    parser.addoption("--cluster", help="the folder of a running cluster, for tests/pools")
    parser.addoption("--rounds", type=int, help="of five kills each, for the survival test")
    parser.addoption("--seed", type=int, default=1, help="for the survival and fuzz tests")


def pytest_configure(config):
    acp_schema.required = not config.getoption("quick")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if any(part in item.nodeid for part in SLOW) and not is_added(item):
            item.add_marker(pytest.mark.long)
    if not config.option.long:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
    if config.option.on_pool:
        config.hook.pytest_deselected(items=[item for item in items if not suits_pool(item)])
        items[:] = filter(suits_pool, items)
    # The longest go first, so that none is left to run alone at the end.
    longest = (
        "tests/test_installation.py",
        "tests/test_in_namespaces",
        "tests/bench/",
        "tests/survival/",
    )
    items.sort(key=lambda item: not item.nodeid.startswith(longest))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@contextmanager
def _new_daemon(root, options, config):
    daemon = Daemon(root)
    with pool_for(daemon, options.cluster) if options.on_pool else closing(daemon):
        daemon.configure(config)
        yield daemon


@pytest.fixture
def idle_daemon(tmp_path, pytestconfig):
    """A daemon of the test's own, not yet started."""
    with _new_daemon(tmp_path, pytestconfig.option, {}) as daemon:
        yield daemon


@pytest.fixture
def start_daemon(idle_daemon):
    """Starts a daemon of the test's own, with keywords for its config."""

    def start(**config):
        idle_daemon.configure(config)
        return idle_daemon.start()

    return start


RULED = {
    "backend": "scripted",
    "allow_commands": ["git status", "uv run pytest *"],
    "deny_commands": ["git push *", "rm -rf *"],
    "allow_paths": ["docs/", "/opt/manuals/"],
    "deny_paths": [".env", "secrets/"],
    "allow_tools": ["docs_*"],
    "deny_tools": ["*delete*"],
}
SHARED_PROFILES = {
    "ruled": RULED,
    "ruled_auto": {**RULED, "autonomy": "auto"},
    "ruled_read_only": {**RULED, "autonomy": "read_only"},
    "forgetful": {"backend": "scripted", "load_skills": False},
    "modest": {"backend": "scripted", "save_learned_skills": False},
    "boxed": {"backend": "scripted", "autonomy": "auto", "sandbox": "on"},
    "offline": {"backend": "scripted", "autonomy": "auto", "sandbox": "on", "network": False},
}


@pytest.fixture(scope="session")
def _shared_daemon(tmp_path_factory, pytestconfig):
    root, config = tmp_path_factory.mktemp("shared"), {"profiles": SHARED_PROFILES}
    with _new_daemon(root, pytestconfig.option, config) as daemon:
        yield daemon.start()


@pytest.fixture
def daemon(_shared_daemon, tmp_path):
    """The daemon that tests share, with a fresh workspace."""
    daemon = _shared_daemon
    daemon.workspace = tmp_path / "workspace"
    daemon.workspace.mkdir()
    since = len(daemon.logs)
    yield daemon
    assert daemon.process.poll() is None
    assert not [line for line in daemon.logs[since:] if "exception" in line]


@pytest.fixture
def certificate(tmp_path):
    """Signed by itself, for 127.0.0.1."""
    made = SimpleNamespace(file=str(tmp_path / "cert.pem"), key=str(tmp_path / "key.pem"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", made.file, "-keyout", made.key]
    openssl = shutil.which("openssl", path=search_path())
    subprocess.run([openssl, *request.split(), *names], check=True, capture_output=True)
    return made
