"""systemd units: their text, and those that are installed. systemd/ is generated from here."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pilotd_protocol.decoding import BadInput

SYSTEM_FOLDER = Path("/etc/systemd/system")
USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"

_SERVICE = """\
[Unit]
Description=pilotd, which runs coding agents through approved plans
After=network.target
StartLimitIntervalSec=0

[Service]
Type=notify
SyslogIdentifier=pilotd
ExecStart={daemon} --state-dir {state}{config}
ExecReload={client} --state-dir {state} daemon reload
Environment={path}
{credentials}
Restart=on-failure
RestartSec=5
# 2 means that the config or the state folder cannot be used.
RestartPreventExitStatus=2
WatchdogSec=60
# Only the daemon gets SIGTERM, so steps can finish. It extends the stop timeout by its grace.
KillMode=mixed
# One agent that runs out of memory must not stop the others.
OOMPolicy=continue
# For memory_limit and process_limit.
Delegate=memory pids
LimitNOFILE=65536
{own}
# docs/service.md gives the reason for each protection that is left out.
NoNewPrivileges=yes
LockPersonality=yes
RestrictRealtime=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallArchitectures=native
SystemCallFilter=@system-service @mount seccomp ptrace
SystemCallFilter=landlock_create_ruleset landlock_add_rule landlock_restrict_self
SystemCallErrorNumber=EPERM

[Install]
WantedBy={target}
"""
_SYSTEM = """
User={user}
StateDirectory=pilotd pilotd-home
StateDirectoryMode=0700
ConfigurationDirectory=pilotd
# Agents keep their sessions and sign-ins here.
Environment=HOME=%S/pilotd-home
WorkingDirectory=%S/pilotd-home
# The folders that runs may change.
ReadWritePaths={writable}
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
PrivateDevices=yes
ProtectClock=yes
ProtectKernelModules=yes
ProtectProc=invisible
CapabilityBoundingSet=
UMask=0027
"""
_SOCKET = """\
[Unit]
Description=pilotd's socket

[Socket]
ListenStream={listen}
NoDelay=yes

[Install]
WantedBy=sockets.target
"""


@dataclass(frozen=True, kw_only=True)
class Units:
    """With no paths given, they suit a pilotd on the usual PATH."""

    system: bool
    daemon: Sequence[str] = ("/usr/bin/env", "pilotd")
    client: Sequence[str] = ("/usr/bin/env", "pilotctl")
    state: str | None = None
    config: str | None = None
    path: str | None = None
    user: str = "pilotd"
    writable: Sequence[str] = ()
    credentials: Sequence[str] = ()
    listen: str = "127.0.0.1:7431"

    def service(self) -> str:
        writable = [*self.writable, *([self.state] if self.state else [])]
        folders = " ".join(_word(f"-{folder}") for folder in writable or ["/srv"])
        usual = f"PATH={'' if self.system else '%h/.local/bin:'}{USUAL_PATH}"
        loaded = [f"LoadCredential={_plain(credential)}" for credential in self.credentials]
        example = "#LoadCredential=anthropic:%E/pilotd/credentials/anthropic"
        # %S means ~/.config to a user's manager before systemd 254.
        state = "%S/pilotd" if self.system else "%h/.local/state/pilotd"
        return _SERVICE.format(
            daemon=" ".join(map(_argument, self.daemon)),
            client=" ".join(map(_argument, self.client)),
            state=_argument(self.state) if self.state else state,
            config=f" --config {_argument(self.config)}" if self.config else "",
            path=_word(f"PATH={self.path}") if self.path else usual,
            credentials="\n".join(loaded or [example]),
            own=_SYSTEM.format(user=_plain(self.user), writable=folders) if self.system else "",
            target="multi-user.target" if self.system else "default.target",
        )

    def socket(self) -> str:
        return _SOCKET.format(listen=_plain(self.listen))


@dataclass(frozen=True)
class Installed:
    path: Path
    system: bool

    def command(self, verb: str) -> str:
        return f"{'sudo systemctl' if self.system else 'systemctl --user'} {verb} {self.path.stem}"

    def state_folder(self) -> Path | None:
        return next(_state_folders(self.path, self.system), None)

    def user(self) -> str:
        found = re.search(r"^User=(\S+)", self.path.read_text(errors="replace"), re.MULTILINE)
        return found[1] if found else "root"

    def socket_address(self) -> tuple[str, int] | None:
        with suppress(OSError):
            text = self.path.with_suffix(".socket").read_text(errors="replace")
            if found := re.search(
                r"^ListenStream=(?:\[?([^\s\]]+)\]?:)?(\d+)\s*$", text, re.MULTILINE
            ):
                return found[1] or "127.0.0.1", int(found[2])
        return None


def user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user")


def installed() -> Iterator[Installed]:
    """The user's units, and then the system's."""
    # systemd reads this variable too.
    given = map(Path, filter(None, os.environ.get("SYSTEMD_UNIT_PATH", "").split(":")))
    system_folders = [*given] or [SYSTEM_FOLDER, Path("/usr/lib/systemd/system")]
    for system, folder in ((False, user_folder()), *((True, one) for one in system_folders)):
        with suppress(OSError):
            yield from (Installed(path, system) for path in sorted(folder.glob("pilotd*.service")))


def installed_for(state: Path) -> Installed | None:
    """The unit whose daemon uses this state folder."""
    return next((unit for unit in installed() if unit.state_folder() == state.resolve()), None)


def _state_folders(unit: Path, system: bool) -> Iterator[Path]:
    home = str(Path.home())
    meanings = {
        "%%": "%",
        "$$": "$",
        "%h": home,
        "%S": "/var/lib" if system else f"{home}/.local/state",
    }
    with suppress(OSError, ValueError):
        for line in re.findall(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE):
            words = shlex.split(line)
            given = words[words.index("--state-dir") + 1]
            yield Path(re.sub(r"%[%hS]|\$\$", lambda found: meanings[found[0]], given)).resolve()


def _plain(text: str) -> str:
    if not text.isprintable() or text.endswith("\\"):
        raise BadInput(f"{text!r} cannot stand in a unit file.")
    return text.replace("%", "%%")


def _word(text: str) -> str:
    text = _plain(text)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return text if re.fullmatch(r"[\w@%+=:,./-]+", text) else f'"{escaped}"'


def _argument(text: str) -> str:
    return _word(text.replace("$", "$$"))
