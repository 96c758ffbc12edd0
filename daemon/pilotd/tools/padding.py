"""Keeps a slow JSON response from looking dead. Node and Bun drop one after 300 s of silence."""

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_START = {
    "type": "http.response.start",
    "status": 200,
    "headers": [(b"content-type", b"application/json")],
}
_SPACE = {"type": "http.response.body", "body": b" ", "more_body": True}


async def padded(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, interval: float = 20
) -> None:
    """While `app` has not answered, send spaces, which JSON allows before a value."""
    sending = anyio.Lock(fast_acquire=True)
    answering = padding = False

    async def pad() -> None:
        nonlocal padding
        while not answering:
            await anyio.sleep(interval)
            async with sending:
                if not answering:
                    if not padding:
                        padding = True
                        await send(_START)
                    await send(_SPACE)

    async def answer(message: Message) -> None:
        nonlocal answering
        async with sending:
            answering = True
            if not (padding and message["type"] == "http.response.start"):
                await send(message)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(pad)
        await app(scope, receive, answer)
        tasks.cancel_scope.cancel()
