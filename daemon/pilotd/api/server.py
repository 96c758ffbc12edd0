"""The WebSocket server."""

import anyio
from anyio.abc import TaskStatus
from websockets.asyncio.server import ServerConnection, serve

from pilotd.api.call import Services
from pilotd.api.connection import SEND_TIMEOUT, Connection
from pilotd.api.dispatch import Dispatcher
from pilotd.api.handshake import Admission, select_subprotocol
from pilotd.api.listener import Listener
from pilotd.logs import log


async def serve_api(
    listener: Listener, services: Services, *, task_status: TaskStatus[None]
) -> None:
    """Serve until cancelled."""
    dispatcher, admission = Dispatcher(services), Admission(services, listener.origins)
    connections = anyio.create_task_group()
    clients = admission.clients

    async def serve_client(client: ServerConnection) -> None:
        try:
            await Connection(client, admission.admitted.pop(client), services, dispatcher).serve()
        except Exception:
            log.exception("client.failed")
            client.transport.abort()

    async def adopt(client: ServerConnection) -> None:
        """Serve a client in our task group, since websockets calls this outside of any."""
        if not connections.cancel_scope.cancel_called:
            connections.start_soon(serve_client, client)
            clients.add(client)
            await client.wait_closed()
            clients.discard(client)

    server = serve(
        adopt,
        sock=listener.socket,
        ssl=listener.tls,
        process_request=admission.check,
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
