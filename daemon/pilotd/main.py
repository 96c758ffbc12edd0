"""The `pilotd` command."""

import argparse
import ctypes
import gc
import sys
from pathlib import Path

from pilotd_protocol import __version__


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="pilotd", description="Run coding agents and plans, and serve them over JSON-RPC."
    )
    parser.add_argument("--config", metavar="FILE", help="default: ~/.config/pilotd/config.toml")
    parser.add_argument("--state-dir", metavar="DIR", help="default: ~/.local/state/pilotd")
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help="default: 127.0.0.1:7431; port 0 picks a free one"
    )
    parser.add_argument(
        "--restore", metavar="BACKUP", help="put a backup in the state folder, and exit"
    )
    parser.add_argument("--no-backups", action="store_true", help="ignore [backups] of the config")
    parser.add_argument("--version", action="version", version=f"pilotd {__version__}")
    sys.exit(_run(parser.parse_args()))


def _return_large_buffers() -> None:
    """By default glibc keeps freed buffers of up to 32 MiB, in a pool for each thread."""
    trim_threshold, mmap_threshold = -1, -3
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(mmap_threshold, 1 << 20)
        set_option(trim_threshold, 2 << 20)


def _run(arguments: argparse.Namespace) -> int:
    # Imports make only lasting objects, so collecting among them would waste time, now and later.
    gc.disable()
    import anyio

    from pilotd.app import Daemon
    from pilotd.backends.presets import PRESETS
    from pilotd.config.checking import parse_listen
    from pilotd.config.source import ConfigSource
    from pilotd.errors import CannotStart, StateLost
    from pilotd.event_loop import PausingLoop
    from pilotd.logs import configure_logs, log
    from pilotd.state_folder import StateFolder
    from pilotd.upkeep.restoring import restore
    from pilotd_protocol.decoding import BadInput
    from pilotd_protocol.discovery import state_folder

    gc.freeze()
    gc.enable()
    # By default a busy thread makes the event loop wait 5 ms after each of its system calls.
    sys.setswitchinterval(0.001)
    _return_large_buffers()
    configure_logs()
    folder = StateFolder(state_folder(arguments.state_dir))
    try:
        if arguments.restore is not None:
            aside = restore(Path(arguments.restore).expanduser(), folder)
            log.info("backup.restored", state_dir=folder.path, replaced=aside)
            return 0
        source = ConfigSource.find(arguments.config, PRESETS)
        config = source.load()
        configure_logs(config.log_level, config.log_format)
        listen = arguments.listen or config.listen
        daemon = Daemon(source, config, folder, makes_backups=not arguments.no_backups)
        address = parse_listen(listen) if listen else None
        anyio.run(daemon.run, address, backend_options={"loop_factory": PausingLoop})
    except (CannotStart, BadInput) as error:
        if sys.stderr.isatty():
            print(f"pilotd: {error}", file=sys.stderr)
        else:
            log.error("daemon.cannot_start", error=str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        lost = error.subgroup(StateLost) if isinstance(error, ExceptionGroup) else None
        if cause := (lost and str(lost.exceptions[0])) or folder.loss() or folder.noted_damage():
            log.error("daemon.state_lost", error=f"{cause}. {folder.way_to_restore()}")
            # With another status, systemd would start a daemon on an empty folder.
            return 2
        log.exception("daemon.crashed")
        return 1
    return 0
