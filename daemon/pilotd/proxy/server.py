"""Serves the connections of one contained process."""

import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import anyio
import anyio.abc
import h11

from pilotd.hosts import Address
from pilotd.logs import log
from pilotd.proxy import sockets
from pilotd.proxy.gate import Gate, NotServed
from pilotd.proxy.requests import Target, passed_on, target_of
from pilotd.proxy.upstream import Upstream

MAX_CONNECTIONS = 128
MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS, CONNECT_SECONDS = 60, 15
_PAUSE_AFTER_FAILED_ACCEPT, _SECONDS_BETWEEN_LOOKS = 0.1, 1


class Proxy:
    """`env` may name an upstream proxy."""

    def __init__(self, gate: Gate, env: Mapping[str, str]) -> None:
        self._gate = gate
        self._env = env
        self._room = anyio.Semaphore(MAX_CONNECTIONS)

    async def listen(self, listener: socket.socket, fixed: Address | None) -> None:
        """Accept until cancelled. With `fixed`, every connection goes there, and is not HTTP."""
        listener.setblocking(False)
        async with anyio.create_task_group() as tasks:
            while True:
                await anyio.wait_readable(listener)
                await self._room.acquire()
                try:
                    tasks.start_soon(self._serve, listener.accept()[0], fixed)
                except OSError:
                    self._room.release()
                    await anyio.sleep(_PAUSE_AFTER_FAILED_ACCEPT)

    async def serve(self, client: socket.socket, fixed: Address | None) -> None:
        """Serve and close a connection that was accepted elsewhere."""
        with client:
            await self._room.acquire()
            await self._serve(client, fixed)

    async def _serve(self, client: socket.socket, fixed: Address | None) -> None:
        try:
            with client, suppress(OSError, NotServed):
                sockets.prepare(client)
                await (self._answer(client) if fixed is None else self._forward(client, fixed))
        except Exception:
            log.exception("proxy.failed")
        finally:
            self._room.release()

    async def _forward(self, client: socket.socket, address: Address) -> None:
        await self._gate.admit(address)
        with await self._connect(address, None) as server:
            await _both_ways(partial(sockets.relay, client, server), server, client)

    async def _answer(self, client: socket.socket) -> None:
        parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        try:
            with anyio.fail_after(HEAD_SECONDS):
                request = await sockets.next_event(parser, client)
            if not isinstance(request, h11.Request):
                return
            target = target_of(request)
            upstream = Upstream.named_in(self._env, target)
            onward = target.path and passed_on(
                request, target, upstream.headers if upstream else None
            )
            if not await self._admitted(client, target.address):
                return
            with await self._connect(target.address, upstream) as server:
                if onward:
                    await _both_ways(
                        partial(_send_on, onward, parser, client, server), server, client
                    )
                else:
                    await _tunnel(client, parser.trailing_data[0], server, target, upstream)
        except h11.ProtocolError:
            await _refuse(client, NotServed(400, "That is not a well-formed HTTP request."))
        except NotServed as error:
            await _refuse(client, error)

    async def _admitted(self, client: socket.socket, address: Address) -> bool:
        """False if the client gives up. It will ask again, and its request must not go twice."""

        async def watch() -> None:
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            while not sockets.has_hung_up(client):
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            tasks.cancel_scope.cancel()

        admitted, refusal = False, None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            try:
                admitted = not (await self._gate.admit(address) and sockets.has_hung_up(client))
            except NotServed as error:
                refusal = error
            tasks.cancel_scope.cancel()
        if refusal is not None:
            raise refusal
        return admitted

    async def _connect(self, address: Address, upstream: Upstream | None) -> socket.socket:
        """Connect to an IP address that the gate has seen, or else to the upstream proxy."""
        resolved = await _resolve(address)
        # Behind an upstream proxy, it may be the only one that can resolve names.
        allowed = await self._gate.screen(address, resolved) if resolved else []
        cause = "the name is not known"
        for candidate in await _resolve(upstream.address) if upstream else allowed:
            try:
                with anyio.fail_after(CONNECT_SECONDS):
                    return await sockets.connect(candidate)
            except OSError as error:
                cause = error.strerror or "it did not answer"
        what = "the upstream proxy" if upstream else address
        raise NotServed(502, f"Cannot connect to {what}: {cause}.")


async def _resolve(address: Address) -> list[Address]:
    try:
        found = await anyio.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(Address.of_ip(entry[4][0], address.port) for entry in found))


async def _tunnel(
    client: socket.socket,
    sent_early: bytes,
    server: socket.socket,
    target: Target,
    upstream: Upstream | None,
) -> None:
    with anyio.fail_after(HEAD_SECONDS):
        early = await upstream.open_tunnel(server, target.address) if upstream else b""
    await sockets.send(client, b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
    await sockets.send(server, sent_early)
    await _both_ways(partial(sockets.relay, client, server), server, client)


async def _send_on(
    request: h11.Request, parser: h11.Connection, client: socket.socket, server: socket.socket
) -> None:
    """Pass on one request, and nothing that follows it."""
    writer = h11.Connection(h11.CLIENT)
    await sockets.send(server, writer.send(request) or b"")
    while isinstance(event := await sockets.next_event(parser, client), h11.Data):
        await sockets.send(server, writer.send(event) or b"")
    await sockets.send(server, writer.send(h11.EndOfMessage()) or b"")
    if await sockets.receive(client):
        # The client took the connection for one that stays open, and will now open another.
        raise ConnectionAbortedError


async def _both_ways(
    outward: Callable[[], Awaitable[None]], server: socket.socket, client: socket.socket
) -> None:
    async def carry(direction: Callable[[], Awaitable[None]]) -> None:
        try:
            await direction()
        except BrokenPipeError:
            # That end reads no more, but what it has sent is still to be passed on.
            pass
        except (OSError, h11.ProtocolError):
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(carry, outward)
        await carry(partial(sockets.relay, server, client))
        tasks.cancel_scope.deadline = anyio.current_time() + HEAD_SECONDS


async def _refuse(client: socket.socket, error: NotServed) -> None:
    body = f"pilotd: {error}\n".encode()
    head = (
        f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\nConnection: close\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    await sockets.send(client, head.encode() + body)
    # Closing with bytes unread would reset the connection, and the answer could be lost.
    client.shutdown(socket.SHUT_WR)
    with anyio.move_on_after(1):
        while await sockets.receive(client):
            pass
