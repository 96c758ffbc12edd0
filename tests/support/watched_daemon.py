"""A daemon that logs a fault when a copy's code changes the disk on the event loop.

Even a `mkdir` can take a quarter of a second while the disk is busy.
"""

import os
import sys
import threading
import traceback

from pilotd.logs import log
from pilotd.main import main

_CHANGES = {"os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.symlink", "os.link", "os.utime"}


def audit(event, arguments):
    creates = event == "open" and not isinstance(arguments[0], int) and arguments[2] & os.O_CREAT
    changes = creates or event in _CHANGES
    if changes and threading.current_thread() is threading.main_thread():
        stack = traceback.extract_stack()
        ours = [frame for frame in stack if "/pilotd/workspaces/" in frame.filename]
        if ours and not any("importlib" in frame.filename for frame in stack):
            log.error("loop.blocked", exception=f"{event} at {ours[-1].filename}:{ours[-1].lineno}")


sys.addaudithook(audit)
main()
