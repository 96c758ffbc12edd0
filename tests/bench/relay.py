"""The floor: each line of the agent becomes a frame, with no parsing and no storage.

python relay.py AGENT...   prints its port, and passes its client's frames to the agent
"""

import asyncio
import sys
from contextlib import suppress

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


async def main():
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    agent = await asyncio.create_subprocess_exec(*sys.argv[1:], **pipes)
    clients = []

    async def converse(client):
        clients.append(client)
        with suppress(ConnectionClosed):
            while True:
                agent.stdin.write(await client.recv(decode=False) + b"\n")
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
