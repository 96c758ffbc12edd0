"""The floor: each line of the agent becomes a frame, with no parsing and no storage.

python relay.py [--commit DATABASE] AGENT...

It prints its port, and passes its client's frames to the agent. With --commit it first syncs each
of those to SQLite, which is the least that a daemon must do to keep a decision.
"""

import asyncio
import sqlite3
import sys
from contextlib import suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


def open_database(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE frames (body)"
    )
    return database


async def main():
    command, database = sys.argv[1:], None
    if command[0] == "--commit":
        command, database = command[2:], open_database(command[1])
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    agent = await asyncio.create_subprocess_exec(*command, **pipes)
    clients = []

    async def converse(client):
        clients.append(client)
        with suppress(ConnectionClosed):
            while True:
                frame = await client.recv(decode=False)
                if database:
                    database.execute("INSERT INTO frames VALUES (?)", [frame])
                agent.stdin.write(frame + b"\n")
        clients.remove(client)

    async with serve(converse, "127.0.0.1", 0, compression=None, ping_interval=None) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        rest = b""
        while data := await agent.stdout.read(1 << 18):
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                for client in clients:
                    await client.send(line, text=True)


if __name__ == "__main__":
    asyncio.run(main())
