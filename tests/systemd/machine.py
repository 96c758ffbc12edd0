"""Boots a Debian guest with systemd and no network card, and runs the tests of `guest/` in it.

python -m tests.systemd.machine [PYTEST ARGUMENTS]     (as root)
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.tools import OPENCODE_PACKAGE, ROOT, TOOLS, installed

RELEASED = "b506219"
SYSTEM = TOOLS / "guest"
_PACKAGES = (
    "systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,sudo,udev,python3,python3-venv,"
    "bubblewrap,git,ripgrep,linux-image-cloud-amd64"
)
_PASSED = "The guest's tests have passed."
_TRIAL = """\
[Unit]
After=systemd-logind.service user@1000.service
Wants=user@1000.service
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
User=alice
WorkingDirectory=/opt/source
Environment=XDG_RUNTIME_DIR=/run/user/1000 PATH=/opt/pilotd/bin:/usr/bin:/bin
ExecStart=/opt/pilotd/bin/pytest -v --tb=short -p no:cacheprovider tests/systemd/guest {words}
ExecStart=echo "{passed}"
StandardOutput=append:/dev/ttyS1

[Install]
WantedBy=multi-user.target
"""


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


def make_system():
    """Debian, an ordinary user and two installations without pilotd itself. It is kept."""
    stamp, wanted = SYSTEM / "made-for", _PACKAGES + (ROOT / "pyproject.toml").read_text()
    if not stamp.exists():
        shutil.rmtree(SYSTEM, ignore_errors=True)
        sources = sorted(Path("/etc/apt").glob("sources.list.d/debian.*")) or [
            "/etc/apt/sources.list"
        ]
        run(
            "mmdebstrap",
            "--variant=minbase",
            f"--include={_PACKAGES}",
            "bookworm",
            SYSTEM,
            *sources,
        )
        for name in ("alice", "bob"):
            run("chroot", SYSTEM, "useradd", "--create-home", name)
        (SYSTEM / "etc/sudoers.d/alice").write_text("alice ALL=(ALL) NOPASSWD: ALL\n")
        (SYSTEM / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (SYSTEM / "etc/hostname").write_text("localhost\n")
        (SYSTEM / "var/lib/systemd/linger").mkdir(parents=True, exist_ok=True)
        (SYSTEM / "var/lib/systemd/linger/alice").touch()
        stamp.write_text("")
    if stamp.read_text() != wanted:
        make_wheel(
            SYSTEM / "opt/wheels", ROOT, "pytest", "pytest-timeout", "hypothesis", "jsonschema"
        )
        for name in ("pilotd", "released"):
            run("chroot", SYSTEM, "python3", "-m", "venv", f"/opt/{name}")
            install(name, "/opt/wheels")
        stamp.write_text(wanted)


def make_wheel(folder, *what):
    shutil.rmtree(folder, ignore_errors=True)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder, *what)


def install(environment, folder):
    wheels = (f"{folder}/{path.name}" for path in (SYSTEM / folder[1:]).iterdir())
    pip = [f"/opt/{environment}/bin/pip", "--isolated", "install", "--quiet", "--no-index"]
    run("chroot", SYSTEM, *pip, "--no-deps", "--force-reinstall", *wheels)


def add_the_trial(scratch, words):
    archive = run("git", "archive", RELEASED, cwd=ROOT, capture_output=True).stdout
    (scratch / "released").mkdir()
    run("tar", "-x", "-C", scratch / "released", input=archive)
    for name, source in (("pilotd", ROOT), ("released", scratch / "released")):
        make_wheel(SYSTEM / f"opt/wheel-{name}", "--no-deps", source)
        install(name, f"/opt/wheel-{name}")
    shutil.rmtree(source := SYSTEM / "opt/source", ignore_errors=True)
    shutil.copytree(ROOT / "tests", source / "tests")
    shutil.copy(ROOT / "pyproject.toml", source)
    agent = "node_modules", OPENCODE_PACKAGE
    shutil.copytree(installed("opencode", *agent), source.joinpath(".tools/opencode", *agent))
    unit = _TRIAL.format(words=shlex.join(words), passed=_PASSED)
    (SYSTEM / "etc/systemd/system/trial.service").write_text(unit)
    run("chroot", SYSTEM, "systemctl", "--quiet", "enable", "trial")


def boot(scratch):
    """Returns whether the tests passed."""
    run("mke2fs", "-q", "-t", "ext4", "-d", SYSTEM, scratch / "disk", "5G")
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3072"]
    command += ["-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-serial", f"file:{TOOLS}/guest-console.log", "-serial", "stdio"]
    command += ["-kernel", SYSTEM / "vmlinuz", "-initrd", SYSTEM / "initrd.img"]
    command += ["-drive", f"file={scratch}/disk,format=raw,if=virtio,cache=unsafe"]
    command += ["-append", "root=/dev/vda rw console=ttyS0 systemd.mask=serial-getty@ttyS0.service"]
    passed = False
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
        for line in guest.stdout:
            print(text := line.decode(errors="replace").rstrip(), flush=True)
            passed |= text == _PASSED
    return passed


def main():
    if sys.version_info[:2] != (3, 11):
        sys.exit("The guest has Python 3.11, and gets its wheels from this one. Use that version.")
    make_system()
    with tempfile.TemporaryDirectory() as scratch:
        add_the_trial(Path(scratch), sys.argv[1:])
        sys.exit(0 if boot(Path(scratch)) else "The guest's tests did not pass.")


if __name__ == "__main__":
    main()
