"""Starting and stopping the daemon of a state folder."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio

from pilotd_client.address import Address
from pilotd_client.cli.terminal import Terminal
from pilotd_client.cli.units import Installed, installed_for
from pilotd_client.errors import ConnectionFailed, NotRunning
from pilotd_protocol import ErrorKind, RpcError
from pilotd_protocol.decoding import BadInput
from pilotd_protocol.discovery import Endpoint
from pilotd_protocol.durations import duration_text

LOG_FILE = "daemon.log"
_PATIENCE = 60
_WAKE_PATIENCE = 20
_LONGEST_GRACE = 3600
_POLL = 0.02


async def ensure_running(address: Address, terminal: Terminal) -> Endpoint:
    log = address.folder / LOG_FILE
    process = None
    if not address.held():
        if unit := installed_for(address.folder):
            await _wake(address, unit)
        else:
            process = _spawn(address.folder, log)
    endpoint = await _until_ready(address, process)
    if process is not None and process.pid == endpoint.pid:
        terminal.note(
            f"Started pilotd (pid {endpoint.pid}); all its runs get this shell's "
            f"environment. It logs to {log}, and `pilotctl daemon stop` stops it."
        )
    return endpoint


@asynccontextmanager
async def own_daemon(address: Address, config: str | None) -> AsyncIterator[None]:
    """A daemon for the length of the block. It stops even if this process is killed."""
    if address.held():
        raise BadInput(f"A daemon is running on {address.folder} already. Name another folder.")
    words = ["--listen", "127.0.0.1:0", "--no-backups", *(["--config", config] if config else [])]
    set_option, parent_death_signal = ctypes.CDLL(None).prctl, 1
    at_start = partial(set_option, parent_death_signal, signal.SIGINT)
    process = _spawn(address.folder, address.folder / LOG_FILE, words, at_start)
    try:
        await _until_ready(address, process)
        yield
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()


async def _until_ready(address: Address, process: subprocess.Popen[bytes] | None) -> Endpoint:
    log = address.folder / LOG_FILE
    with anyio.move_on_after(_PATIENCE):
        while True:
            with suppress(NotRunning):
                return address.endpoint()
            # Ours may have lost a race to another daemon, which will do as well.
            if (process is None or process.poll() is not None) and not address.held():
                raise ConnectionFailed(f"pilotd did not start: {_last_words(log)}")
            await anyio.sleep(_POLL)
    raise ConnectionFailed(f"pilotd was not ready within {duration_text(_PATIENCE)}. See {log}.")


async def _wake(address: Address, unit: Installed) -> None:
    """A daemon of our own would keep the service from starting."""
    with suppress(OSError), anyio.move_on_after(_WAKE_PATIENCE):
        if where := unit.socket_address():
            async with await anyio.connect_tcp(*where):
                while not address.held():
                    await anyio.sleep(_POLL)
                return
    raise NotRunning(
        f"pilotd is not running, and {unit.path} is there to run it. "
        f"Start it with `{unit.command('start')}`."
    )


async def stop(address: Address, terminal: Terminal, *, now: bool) -> Endpoint:
    endpoint = address.endpoint()
    try:
        os.kill(endpoint.pid, signal.SIGINT if now else signal.SIGTERM)
    except OSError as error:
        raise ConnectionFailed(f"Cannot stop pid {endpoint.pid}: {error.strerror}.") from None
    for patience in (3, _LONGEST_GRACE + _PATIENCE):
        with anyio.move_on_after(patience):
            while address.held():
                await anyio.sleep(_POLL)
            return endpoint
        if not now:
            terminal.note("Waiting for steps to finish. `pilotctl daemon stop --now` does not.")
    raise ConnectionFailed(f"pilotd (pid {endpoint.pid}) did not stop.")


async def restore(address: Address, backup: str) -> str | None:
    """Returns the folder that now holds what was there before."""
    if address.held():
        unit = installed_for(address.folder)
        how = unit.command("stop") if unit else "pilotctl daemon stop"
        raise RpcError(ErrorKind.INVALID_STATE, f"The daemon is running. Stop it first: {how}")
    owner = address.folder.stat() if address.folder.exists() else None
    if owner and owner.st_uid != os.getuid():
        name = address.folder.owner()
        raise BadInput(f"{address.folder} belongs to {name}. Run this with `sudo -u {name}`.")
    done = await anyio.run_process([*_daemon(address.folder), f"--restore={backup}"], check=False)
    with suppress(ValueError, LookupError, TypeError):
        said = json.loads(done.stderr.splitlines()[-1])
        if done.returncode == 0:
            return str(said["replaced"]) if "replaced" in said else None
        failure = str(said["error"])
        raise RpcError(ErrorKind.INVALID_PARAMS, failure[0].upper() + failure[1:])
    raise ConnectionFailed(f"The restore failed: {done.stderr.decode(errors='replace')[-1000:]}")


def _daemon(folder: Path) -> list[str]:
    # -P keeps the current folder, which may be a workspace, off the import path.
    return [sys.executable, "-P", "-m", "pilotd", "--state-dir", str(folder)]


def _spawn(
    folder: Path, log: Path, words: Sequence[str] = (), at_start: Callable[[], object] | None = None
) -> subprocess.Popen[bytes]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as output:
            return subprocess.Popen(
                [*_daemon(folder), *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=at_start,
            )
    except OSError as error:
        raise ConnectionFailed(f"Cannot start pilotd on {folder}: {error.strerror}.") from None


def _last_words(log: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        return str(json.loads(file.read().splitlines()[-1])["error"])
    return f"see {log}."
