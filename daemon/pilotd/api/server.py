"""The WebSocket server."""

import anyio
from anyio.abc import TaskStatus
from websockets.asyncio.server import ServerConnection, serve

from pilotd.api.call import Services
from pilotd.api.connection import SEND_TIMEOUT, Connection
from pilotd.api.dispatch import Dispatcher
from pilotd.api.handshake import Gate, select_subprotocol
from pilotd.api.listener import Listener
from pilotd.logs import log


async def serve_api(
    listener: Listener, services: Services, *, task_status: TaskStatus[None]
) -> None:
    """Serve until cancelled."""
    dispatcher, gate = Dispatcher(services), Gate(services, listener.origins)
    connections = anyio.create_task_group()
    clients = gate.clients

    async def converse(client: ServerConnection) -> None:
        try:
            await Connection(client, gate.admitted.pop(client), services, dispatcher).serve()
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
        sock=listener.socket,
        ssl=listener.tls,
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
