"""Running a test's daemon as root or as an ordinary user, whoever runs the tests."""

import os
import shlex
import shutil
import stat
import sys
from pathlib import Path

from tests.support.tools import ROOT

NOBODY = 65534


def run_as(daemon, user):
    """Call it last before the start: the daemon's folder is given to that user."""
    unshare = shutil.which("unshare")
    if user == "root" and os.geteuid():
        daemon.program = [unshare, "--map-root-user", *daemon.program]
    elif user != "root" and not os.geteuid():
        for path in (daemon.root, *daemon.root.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)
        script = _opening([daemon.root, ROOT, Path(sys.base_prefix), Path(sys.prefix)])
        ids = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        switch = [unshare, "--mount", "sh", "-ec", script, "sh", shutil.which("setpriv"), *ids]
        daemon.program = [*switch, *daemon.program]


def _opening(needed):
    """A script that lets anyone reach these folders, in its own mount namespace alone."""
    mount, mkdir, lines, closed = shutil.which("mount"), shutil.which("mkdir"), [], {}
    for path in (path.resolve() for path in needed):
        above = (p for p in reversed(path.parents) if not p.stat().st_mode & stat.S_IXOTH)
        if outermost := next(above, None):
            closed.setdefault(outermost, []).append(path)
    for outermost, paths in closed.items():
        commands = [[mount, "--rbind", outermost, "/mnt"]]
        commands += [[mount, "-t", "tmpfs", "-o", "mode=755", "open", outermost]]
        for path in sorted(paths):
            aside = "/mnt" / path.relative_to(outermost)
            commands += [[mkdir, "-p", path], [mount, "--bind", aside, path]]
        lines += [shlex.join(map(str, command)) for command in commands]
    return "\n".join([*lines, 'exec "$@"'])
