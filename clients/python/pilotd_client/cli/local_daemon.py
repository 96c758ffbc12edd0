"""Starting and stopping the daemon of a state folder."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from pilotd_client.address import Address
from pilotd_client.cli.terminal import Terminal
from pilotd_client.errors import ConnectionFailed, NotRunning
from pilotd_protocol.discovery import Endpoint

LOG_FILE = "daemon.log"
_PATIENCE = 60
_POLL = 0.02


async def ensure_running(address: Address, terminal: Terminal) -> Endpoint:
    log = address.folder / LOG_FILE
    process = None if address.held() else _spawn(address.folder, log)
    with anyio.move_on_after(_PATIENCE):
        while True:
            with suppress(NotRunning):
                endpoint = address.endpoint()
                if process is not None and process.pid == endpoint.pid:
                    terminal.note(
                        f"Started pilotd (pid {endpoint.pid}); all its runs get this shell's "
                        f"environment. It logs to {log}, and `pilotctl daemon stop` stops it."
                    )
                return endpoint
            # Ours may have lost a race to another daemon, which will do as well.
            if (process is None or process.poll() is not None) and not address.held():
                raise ConnectionFailed(f"pilotd did not start: {_last_words(log)}")
            await anyio.sleep(_POLL)
    raise ConnectionFailed(f"pilotd was not ready within {_PATIENCE} s. See {log}.")


async def stop(address: Address) -> Endpoint:
    endpoint = address.endpoint()
    try:
        os.kill(endpoint.pid, signal.SIGTERM)
    except OSError as error:
        raise ConnectionFailed(f"Cannot stop pid {endpoint.pid}: {error.strerror}.") from None
    with anyio.move_on_after(_PATIENCE):
        while address.held():
            await anyio.sleep(_POLL)
        return endpoint
    raise ConnectionFailed(f"pilotd (pid {endpoint.pid}) did not stop within {_PATIENCE} s.")


def _spawn(folder: Path, log: Path) -> subprocess.Popen[bytes]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as output:
            return subprocess.Popen(
                # -P keeps the current folder, which may be a workspace, off the import path.
                [sys.executable, "-P", "-m", "pilotd", "--state-dir", str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise ConnectionFailed(f"Cannot start pilotd on {folder}: {error.strerror}.") from None


def _last_words(log: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        return str(json.loads(file.read().splitlines()[-1])["error"])
    return f"see {log}."
