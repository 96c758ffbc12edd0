"""These run in the guest, as an ordinary user who may use sudo."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tomli_w

import pilotd_client
from tests.support.daemon import SCRIPTED


def sh(line, check=True, **options):
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)
    assert not (check and done.returncode), (line, done.stdout, done.stderr)
    return done.stdout if check else done


class Service:
    """A unit, installed and started with the commands that pilotctl prints."""

    def __init__(self, kind):
        self.system = kind == "system"
        self.sudo = "sudo " * self.system
        self.systemctl = "sudo systemctl" if self.system else "systemctl --user"
        self.state = Path("/var/lib/pilotd" if self.system else "/home/alice/.local/state/pilotd")
        self.home = Path("/var/lib/pilotd-home" if self.system else "/home/alice")
        self.config = Path("/etc" if self.system else "/home/alice/.config", "pilotd/config.toml")
        self.projects = Path(f"/srv/{kind}")
        sh(f"sudo install -d -o alice {self.projects}")

    def write(self, path, text):
        sh(f"{self.sudo}mkdir -p {path.parent}; {self.sudo}tee {path}", input=text)

    def configure(self, **config):
        # Emulation is slow.
        limits = {"startup_timeout": 900, "shutdown_grace": 0}
        backends = {"scripted": {**SCRIPTED, "state": ["~/received.jsonl"]}} | config.pop(
            "backends", {}
        )
        self.write(self.config, tomli_w.dumps({"limits": limits, "backends": backends, **config}))

    def install(self, *options, environment="pilotd"):
        options = [*options, *(["--system", "--writable", str(self.projects)] * self.system)]
        command = f"/opt/{environment}/bin/pilotctl service install {' '.join(options)}"
        steps = sh(f"{self.sudo}env PATH=$PATH {command}").partition("Next:\n")[2].splitlines()
        for step in steps:
            if "systemctl" in step:
                sh(step)
        sh(f"touch {self.home}/received.jsonl")

    def connect(self):
        return pilotd_client.connect(state_dir=self.state, reconnect_timeout=600)

    def show(self, name):
        return sh(f"{self.systemctl} show --value -p {name} pilotd").strip()

    def journal(self, *options):
        unit = "_SYSTEMD_UNIT" if self.system else "_SYSTEMD_USER_UNIT"
        sh("sudo journalctl --sync")
        lines = sh(f"sudo journalctl -o cat {' '.join(options)} {unit}=pilotd.service")
        return [json.loads(line) for line in lines.splitlines() if line.startswith(("{", "<"))]

    def project(self, name):
        (folder := self.projects / name).mkdir()
        identity = "-c user.name=A -c user.email=a@example.com"
        sh(f"git init -q; echo a > a; git add a; git {identity} commit -qm one", cwd=folder)
        return folder

    def remove(self):
        folder = "/etc/systemd/system" if self.system else "~/.config/systemd/user"
        sh(f"{self.systemctl} disable --now pilotd.service", check=False)
        sh(f"sudo rm -rf {folder}/pilotd.* {self.state} {self.config.parent} {self.projects}")
        sh(f"{self.systemctl} daemon-reload")


@pytest.fixture(scope="module", params=["user", "system"])
def idle_service(request):
    assert os.getuid() != 0
    service = Service(request.param)
    yield service
    faults = [line for line in service.journal() if "exception" in line]
    service.remove()
    assert not faults
