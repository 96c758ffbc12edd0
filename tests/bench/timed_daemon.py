"""A daemon that times the parts of a permission's round trip, and leaves their medians in HOME."""

import atexit
import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from pilotd.backends.acp.peer import Peer
from pilotd.main import main
from pilotd.permissions.broker import Broker
from pilotd.store.writer import Writer

times = defaultdict(list)


def measure(owner, method, part):
    original = getattr(owner, method)

    async def timed(self, first, *rest):
        began = time.perf_counter()
        result = await original(self, first, *rest)
        times[part(first)].append(1000 * (time.perf_counter() - began))
        return result

    setattr(owner, method, timed)


@atexit.register
def leave_medians():
    (Path.home() / "parts").write_text(json.dumps([median(times[n]) for n in range(4)]))


measure(Peer, "_take", lambda _: 0)
measure(Writer, "_write", lambda batch: 3 if batch.synced else 1)
measure(Broker, "decide", lambda _: 2)
main()
