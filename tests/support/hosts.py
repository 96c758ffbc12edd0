"""Hosts with a real sshd, each in namespaces of its own. It needs no root, only `offline`."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import offline
from tests.support.tools import search_path

_USER = "builder"


def program(name):
    found = shutil.which(name, path=search_path())
    assert found, f"{name} is missing. Run: make test-tools"
    return found


def ip(command, inside=None):
    enter = [program("nsenter"), f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*enter, program("ip"), "-batch", "-"], input=command, text=True, check=True)


def processes_under(pid):
    """The command line of each, by its pid as seen from here."""
    found = {}
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                found[process.pid] = " ".join(process.cmdline())
    return found


class Host:
    """It cannot see the daemon's state, home folder or workspace, only the scripts of a test."""

    def __init__(self, name, hosts, hidden):
        self.name, self.home = name, hosts.folder / name
        self.home.mkdir()
        (self.home / "received.jsonl").touch()
        (passwd := self.home.with_suffix(".passwd")).write_text(
            f"{_USER}:x:1000:1000::{self.home}:/bin/sh\n"
        )
        options = {
            "HostKey": hosts.key,
            "AuthorizedKeysFile": f"{hosts.key}.pub",
            "SetEnv": f"PATH={hosts.path} LANG=C.UTF-8",
            "MaxStartups": 100,
            **dict.fromkeys(("StrictModes", "UsePAM"), "no"),
            "PidFile": "none",
        }
        sshd = [program("sshd"), "-D", "-e", "-p2222", "-f/dev/null"]
        sshd += [f"-o{key}={value}" for key, value in options.items()]
        mount, unshare = program("mount"), program("unshare")
        lines = [
            *(shlex.join([mount, "-t", "tmpfs", "none", str(folder)]) for folder in hidden),
            shlex.join([mount, "--bind", str(passwd), "/etc/passwd"]),
            "echo; read go",
            # Not by `exec`, so that the shell stays to collect orphans.
            shlex.join([unshare, "--map-user=1000", "--map-group=1000", *sshd]) + " & read end",
        ]
        apart = [unshare, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self._process = subprocess.Popen(
            [*apart, "/bin/sh", "-ec", "\n".join(lines)],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert (said := self._process.stdout.readline()) == b"\n", said
        pid = self._process.pid
        self._device, network = f"host{pid}", f"10.{pid >> 14}.{pid >> 6 & 255}"
        self.gateway, self.address = (f"{network}.{(pid & 63) * 4 + end}" for end in (1, 2))
        ip(
            f"link add {self._device} type veth peer name wire netns {pid}\n"
            f"address add {self.gateway}/30 dev {self._device}\nlink set {self._device} up"
        )
        ip(f"address add {self.address}/30 dev wire\nlink set wire up\nlink set lo up", pid)
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        assert b"listening" in (said := self._process.stdout.readline()), said

    def cut(self):
        ip("link set wire down", self._process.pid)

    def mend(self):
        ip("link set wire up", self._process.pid)

    def bytes_on_wire(self):
        counted = psutil.net_io_counters(pernic=True)[self._device]
        return counted.bytes_sent + counted.bytes_recv

    def refuse(self):
        """As when its sshd is down."""
        [sshd] = [
            p
            for p, line in processes_under(self._process.pid).items()
            if "sshd -D" in line and "-ec" not in line
        ]
        psutil.Process(sshd).kill()

    def processes(self):
        """All but its own shell and sshd."""
        return {
            p: line for p, line in processes_under(self._process.pid).items() if "sshd" not in line
        }

    def close(self):
        with self._process:
            self._process.kill()


class Hosts:
    """Gives a daemon an `ssh` that knows them, and a pool's table for them."""

    def __init__(self, daemon, names=("box1", "box2")):
        assert offline.MARK in os.environ, "Use: python -m tests.support.offline .venv/bin/pytest"
        self.folder = daemon.root / "hosts"
        self.key, self.path = self.folder / "key", self.folder / "bin"
        shutil.copytree(daemon.env["PATH"], self.path, symlinks=True)
        (self.path / "python3").symlink_to(Path(sys.executable).resolve())
        (Path(daemon.env["PATH"]) / "ssh").symlink_to(program("ssh"))
        keygen = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.key]
        subprocess.run(keygen, check=True)
        daemon.state.mkdir(mode=0o700)
        hidden = [daemon.state, daemon.workspace, daemon.env["HOME"]]
        self.nodes = {name: Host(name, self, hidden) for name in names}
        (known := self.folder / "known").write_text(f"* {self.key.with_suffix('.pub').read_text()}")
        (config := self.folder / "config").write_text(
            "".join(f"Host {n}\nHostName {host.address}\n" for n, host in self.nodes.items())
            + f"Host *\nUser {_USER}\nPort 2222\nIdentityFile {self.key}\nIdentityAgent none\n"
            + f"UserKnownHostsFile {known}\nLogLevel ERROR\nKexAlgorithms curve25519-sha256\n"
        )
        self.pool = {"kind": "ssh", "hosts": [*names], "ssh_options": ["-F", str(config)]}

    def left(self):
        """What workers have left on the hosts, but for their caches."""
        folders = (self.folder.glob(f"*/.local/state/*/{name}/*") for name in ("workers", "trees"))
        running = (line for host in self.nodes.values() for line in host.processes().values())
        return [*running, *(str(path) for found in folders for path in found)]

    def close(self):
        for host in self.nodes.values():
            host.close()
