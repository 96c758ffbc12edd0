"""The WebSocket server."""

import errno
import socket

import anyio
from anyio.abc import TaskStatus
from websockets.asyncio.server import ServerConnection, serve

from pilotd.api.call import Services
from pilotd.api.connection import SEND_TIMEOUT, Connection
from pilotd.api.dispatch import Dispatcher
from pilotd.api.handshake import OWNER, Gate, select_subprotocol
from pilotd.errors import CannotStart
from pilotd.logs import log

DEFAULT_ADDRESS = ("127.0.0.1", 7431)


def bind(address: tuple[str, int] | None) -> socket.socket:
    """With no address given, a free port will do if the default is taken."""
    host, port = address or DEFAULT_ADDRESS
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        if address is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            log.warning("daemon.default_port_taken", port=port)
            return bind((host, 0))
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise CannotStart(
            f"cannot listen on {host}:{port}: {cause}. Choose another address with --listen."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"


async def serve_api(
    listener: socket.socket, gate: Gate, services: Services, *, task_status: TaskStatus[None]
) -> None:
    """Serve until cancelled."""
    dispatcher = Dispatcher(services.store)
    connections = anyio.create_task_group()
    clients: set[ServerConnection] = set()

    async def converse(client: ServerConnection) -> None:
        try:
            await Connection(client, OWNER, services, dispatcher).serve()
        except Exception:
            log.exception("client.failed")
            client.transport.abort()

    async def adopt(client: ServerConnection) -> None:
        """websockets gives this a task of its own, outside any task group."""
        if not connections.cancel_scope.cancel_called:
            connections.start_soon(converse, client)
            clients.add(client)
            await client.wait_closed()
            clients.discard(client)

    server = serve(
        adopt,
        sock=listener,
        process_request=gate.check,
        select_subprotocol=select_subprotocol,
        compression=None,
        max_size=services.catalog.limits.max_request_bytes,
        max_queue=4,
        ping_timeout=SEND_TIMEOUT,
        server_header=None,
    )
    async with connections:
        running = await server
        try:
            task_status.started()
            await anyio.sleep_forever()
        finally:
            connections.cancel_scope.cancel()
            running.close()
            with anyio.move_on_after(1, shield=True):
                await running.wait_closed()
            for client in clients:
                client.transport.abort()
