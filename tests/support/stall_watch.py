"""A daemon that notes each time its event loop is held for over 100 ms, in the file $STALLS.

Time in which the loop's thread was ready but had no core is left out, so a busy machine adds none.
"""

import json
import os
import sys
import threading
import time
import traceback

from pilotd import event_loop
from pilotd.main import main

LONGEST = 0.1
_stacks = []


def without_core():
    with open(f"/proc/self/task/{os.getpid()}/schedstat") as file:
        return int(file.read().split()[1]) / 1e9


def sample():
    while True:
        time.sleep(LONGEST / 3)
        frame = sys._current_frames()[threading.main_thread().ident]
        _stacks.append([(f.f_code.co_filename, line) for f, line in traceback.walk_stack(frame)])


async def keep_ticking():
    import anyio

    threading.Thread(target=sample, daemon=True).start()
    while True:
        _stacks.clear()
        began, queued, used = time.monotonic(), without_core(), time.thread_time()
        await anyio.sleep(0.01)
        if (held := time.monotonic() - began - 0.01 - (without_core() - queued)) > LONGEST:
            stack = _stacks[len(_stacks) // 2] if _stacks else []
            places = [f"{name.rpartition('/pilotd/')[2]}:{line}" for name, line in stack]
            ours = [p for p in places if not p.startswith("/")]
            stall = {"seconds": round(held, 3), "cpu": round(time.thread_time() - used, 3)}
            with open(os.environ["STALLS"], "a") as file:
                print(json.dumps(stall | {"in": places[:1], "from": ours[:5]}), file=file)


event_loop.keep_ticking = keep_ticking
main()
