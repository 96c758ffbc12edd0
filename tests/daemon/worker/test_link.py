"""The link, over connections that break at random places."""

import asyncio
import random

import pytest

from pilotd.worker.link import WINDOW_BYTES, Kind, Link

pytestmark = pytest.mark.anyio


async def connect(one, other, chance=None):
    """One connection. With `chance` it splits the bytes anywhere, and soon drops the rest."""
    queues = asyncio.Queue(), asyncio.Queue()
    room = [chance.randrange(600_000) if chance else float("inf") for _ in queues]

    def sender(side):
        async def send(data):
            cut = chance.randrange(len(data)) if chance else 0
            for piece in filter(None, (data[:cut], data[cut:])):
                if passed := piece[: max(0, min(len(piece), room[side]))]:
                    queues[side].put_nowait(passed)
                room[side] -= len(piece)
            if room[side] <= 0:
                for queue in queues:
                    queue.put_nowait(b"")
            await asyncio.sleep(0)

        return send

    await asyncio.gather(
        one.carry(queues[1].get, sender(0), 60), other.carry(queues[0].get, sender(1), 60)
    )


async def read_all(channel):
    return b"".join([piece async for piece in pieces(channel)])


async def pieces(channel):
    while piece := await channel.receive():
        yield piece


@pytest.mark.parametrize("seed", range(5))
async def test_cuts_lose_and_double_nothing(seed):
    chance, calls, connections = random.Random(seed), [], []
    daemon, worker = Link(None), Link(lambda _, number, body: calls.append(number))
    ends = daemon.channel(0), worker.channel(0)
    sent = [[chance.randbytes(chance.choice((1, 99, 70_000))) for _ in range(150)] for _ in ends]

    async def keep_connected():
        while True:
            connections.append(await connect(daemon, worker, chance))

    async def write(channel, written):
        for number, data in enumerate(written):
            if channel is ends[0]:
                daemon.send(Kind.CALL, number)
            await channel.send(data)
        channel.end()

    async with asyncio.TaskGroup() as tasks:
        connecting = tasks.create_task(keep_connected())
        for pair in zip(ends, sent, strict=True):
            tasks.create_task(write(*pair))
        received = await asyncio.gather(*map(read_all, reversed(ends)))
        connecting.cancel()
    assert received == [b"".join(written) for written in sent]
    assert calls == [*range(150)] and len(connections) > 5


async def test_a_channel_that_nobody_reads_holds_up_only_itself():
    daemon, worker = Link(None), Link(None)
    (stalled, unread), (free, read) = ((worker.channel(n), daemon.channel(n)) for n in range(2))
    async with asyncio.TaskGroup() as tasks:
        connecting = tasks.create_task(connect(daemon, worker))
        flooding = tasks.create_task(stalled.send(bytes(2 * WINDOW_BYTES)))
        reading = tasks.create_task(read_all(read))
        await free.send(bytes(4 * WINDOW_BYTES))
        free.end()
        assert len(await reading) == 4 * WINDOW_BYTES and not flooding.done()
        flooding.add_done_callback(lambda _: stalled.end())
        assert len(await read_all(unread)) == 2 * WINDOW_BYTES
        connecting.cancel()
