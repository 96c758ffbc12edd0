"""The daemon, with its schedules on a clock that the test sets, and a kill at a chosen commit.

$CLOCK is a file that holds the time. $KILL is `before` or `after` the commit of a firing,
or `merged`: once a step's files are in its plan's copy.
"""

import os
import signal
from datetime import datetime
from pathlib import Path

from pilotd.main import main
from pilotd.schedules import service, timing
from pilotd.store.writer import Writer
from pilotd.workspaces import unrecorded

_commit = Writer._commit


async def _deadly_commit(writer, batch):
    claims = any(entry.type == "firing.updated" for entry in batch.entries)
    if not (claims and os.environ["KILL"] == "before"):
        await _commit(writer, batch)
    if claims:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    if "CLOCK" in os.environ:
        timing.now = lambda: datetime.fromisoformat(Path(os.environ["CLOCK"]).read_text())
        service.LONGEST_SLEEP = 0.01
    if os.environ.get("KILL") == "merged":
        unrecorded.to_plan = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
    elif "KILL" in os.environ:
        Writer._commit = _deadly_commit
    main()
