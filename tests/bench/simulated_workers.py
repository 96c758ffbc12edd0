"""Many workers in one process. Their links are real, and each plays the load agent in a thread.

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
from tests.support.load_agent import Agent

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
        self._output = asyncio.Queue()
        self._exited = asyncio.Event()
        self._soon = asyncio.get_running_loop().call_soon_threadsafe

    def write(self, data):
        self._soon(self._output.put_nowait, data)

    async def _answer(self, number, body):
        name, arguments = pickle.loads(body)
        if name == "start":
            main, errors = (self.link.channel(arguments[0] + n) for n in range(2))
            self._tasks.create_task(self._read(main))
            self._tasks.create_task(self._send(main, errors))
            result = ""
        elif name == "wait":
            await self._exited.wait()
            result = 0
        elif name == "end":
            self._output.put_nowait(b"")
            result = True
        else:
            result = _RESULTS[name](*arguments)
        self.link.send(Kind.REPLY, number, json.dumps({"result": result}).encode())

    async def _read(self, channel):
        rest = b""
        while data := await channel.receive():
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                if b'"session/prompt"' in line:
                    await self._all_prompted()
                self.receive(line)
        self._output.put_nowait(b"")

    async def _send(self, main, errors):
        while (data := await self._output.get()) and not main.closed.is_set():
            await main.send(data)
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
