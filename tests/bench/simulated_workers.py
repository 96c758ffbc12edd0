"""Many workers in one process. Their links are real, and each plays a paced load agent.

python -m tests.bench.simulated_workers FOLDER COUNT

It puts an `ssh` into FOLDER and prints a line. It holds all prompts until COUNT have come, and
prints another. It ends with its standard input.
"""

import asyncio
import base64
import json
import os
import pickle
import socket
import sys
import time
import zlib
from functools import partial
from pathlib import Path

from pilotd.worker import descriptors
from pilotd.worker.link import Kind, Link
from pilotd.worker.main import CONNECTED
from tests.support.load_agent import FILLER, Agent, Turn, encode, parse_directive

# It hands its streams over, and lasts as long as they are in use.
_SSH = """#!{python} -IS
import os, socket
simulator = socket.socket(socket.AF_UNIX)
simulator.connect({address!r})
socket.send_fds(simulator, [b"link"], [0])
os.dup2(simulator.fileno(), 0)
os.execvp("cat", ["cat"])
"""
_PATHS = ("tree", "code", "provided", "pack", "taken", "python", "home")
_NODE = {name: f"/{name}" for name in _PATHS} | {
    "node": None,
    "environment": {},
    "tools_port": 1,
    "sandbox_problem": None,
    "snapshots": [],
}
# What each call returns on a node where no file ever changes.
_RESULTS = {
    **dict.fromkeys(("put", "drain", "forget", "tidy", "file"), lambda *_: None),
    **dict.fromkeys(("which", "resolve", "take"), lambda first, *_: first),
    "begin": lambda *_: _NODE,
    "check_out": lambda *_: [],
    "now": time.time,
}


class Worker(Agent):
    def __init__(self, tasks, all_prompted):
        super().__init__()
        self.link = Link(
            lambda _, number, body: tasks.create_task(self._answer(number, body)), time.monotonic
        )
        self._tasks = tasks
        self._all_prompted = all_prompted
        self._exited = asyncio.Event()

    def write(self, data):
        # The benchmark's output is far smaller than a channel's window.
        self.link.send(Kind.DATA, self._number, data)

    def call(self, method, params, message):
        """A thread for each turn, as the load agent has, would take the daemon's share of CPU."""
        if method != "session/prompt":
            return super().call(method, params, message)
        turn = self.turns[params["sessionId"]] = Turn(self, params["sessionId"])
        self._tasks.create_task(self._play(turn, message["id"], parse_directive(params["prompt"])))
        return None

    async def _play(self, turn, request_id, load):
        await self._all_prompted()
        began, chunk = time.monotonic(), turn.message("#%d@%d;" + FILLER)
        for number in range(int(load["chunks"])):
            await asyncio.sleep(began + number / load["rate"] - time.monotonic())
            self.write(chunk % (number, time.monotonic_ns()))
        cancelled = load["sleep"] and await asyncio.to_thread(turn.cancelled.wait, load["sleep"])
        reason = "cancelled" if cancelled else "end_turn"
        self.write(encode(id=request_id, result={"stopReason": reason}))

    async def _answer(self, number, body):
        name, arguments = pickle.loads(body)
        if name == "start":
            self._number = arguments[0]
            self._tasks.create_task(
                self._read(*(self.link.channel(self._number + n) for n in (0, 1)))
            )
            result = ""
        elif name == "wait":
            await self._exited.wait()
            result = 0
        elif name == "end":
            self._exited.set()
            result = True
        else:
            result = _RESULTS[name](*arguments)
        self.link.send(Kind.REPLY, number, json.dumps({"result": result}).encode())

    async def _read(self, main, errors):
        rest = b""
        while data := await main.receive():
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                self.receive(line)
        main.end()
        errors.end()
        self._exited.set()


async def _serve(session, tasks, all_prompted):
    await descriptors.readable(session.fileno())
    [stream] = socket.recv_fds(session, 10, 1)[1]
    os.set_blocking(stream, False)
    with session, open(stream, "rb", buffering=0):
        said = b""
        while said.count(b"\n") < 2:
            said += await descriptors.read(stream)
        if json.loads(zlib.decompress(base64.b64decode(said.split(b"\n")[1])))["action"] == "start":
            receive, send = partial(descriptors.read, stream), partial(descriptors.write, stream)
            await send(CONNECTED)
            await Worker(tasks, all_prompted).link.carry(receive, send, 600)


async def main(folder, count):
    barrier = asyncio.Barrier(count)

    async def all_prompted():
        if (place := await barrier.wait()) == 0:
            print(flush=True)
        # Real agents do not write in step.
        await asyncio.sleep(place / count)

    loop = asyncio.get_running_loop()
    loop.add_reader(0, os._exit, 0)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen(count)
        listener.setblocking(False)
        script = _SSH.format(python=sys.executable, address=listener.getsockname())
        (ssh := folder / "ssh").write_text(script)
        ssh.chmod(0o755)
        print(flush=True)
        async with asyncio.TaskGroup() as tasks:
            while True:
                session, _ = await loop.sock_accept(listener)
                tasks.create_task(_serve(session, tasks, all_prompted))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
