import io
import signal

import pexpect
import pytest

from tests.support.daemon import BIN


@pytest.fixture
def terminal(daemon):
    """Starts pilotctl on a pseudo-terminal."""
    screens = []

    def spawn(*words, **env):
        screen = pexpect.spawn(
            str(BIN / "pilotctl"),
            list(map(str, words)),
            env={**daemon.env, "TERM": "xterm", **env},
            cwd=daemon.workspace,
            encoding="utf-8",
            timeout=30,
            dimensions=(40, 120),
            # A background job ignores SIGINT, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        screen.logfile_read = io.StringIO()
        screens.append(screen)
        return screen

    yield spawn
    for screen in screens:
        screen.close(force=True)
