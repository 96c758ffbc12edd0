"""Runs a command in a network namespace with no route out, where a few names lead to loopback.

python -m tests.support.offline COMMAND...
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile

from tests.support.tools import search_path

MARK = "PILOT_TESTS_ARE_OFFLINE"
# To the daemon the first is an address on the internet. Here both belong to loopback.
PUBLIC, PRIVATE = "93.184.216.34", "10.9.8.7"
_HOSTS = f"""
127.0.0.1 localhost rebound.test
{PUBLIC} one.test two.test a.one.test files.test
{PRIVATE} inner.test
"""
_SET_ADDRESS = 0x8916


def run(command):
    with tempfile.NamedTemporaryFile("w") as hosts:
        print(_HOSTS, file=hosts, flush=True)
        bwrap = [shutil.which("bwrap", path=search_path()), "--dev-bind", "/", "/", "--unshare-net"]
        bwrap += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
        bwrap += ["--die-with-parent", "--ro-bind", hosts.name, "/etc/hosts", "--setenv", MARK, "1"]
        return subprocess.call([*bwrap, sys.executable, "-m", __spec__.name, *command])


def _add_addresses():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    with socket.socket() as control:
        for number, address in enumerate((PUBLIC, PRIVATE)):
            fields = f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(address)
            fcntl.ioctl(control, _SET_ADDRESS, struct.pack("16sH2x4s16x", *fields))


if __name__ == "__main__":
    if MARK not in os.environ:
        sys.exit(run(sys.argv[1:]))
    _add_addresses()
    os.execvp(sys.argv[1], sys.argv[1:])
