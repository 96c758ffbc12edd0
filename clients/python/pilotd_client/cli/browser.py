"""Opening a URL that holds a secret, without putting it on a command line or on disk."""

import secrets
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.from_thread
import anyio.lowlevel
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from pilotd_client.tasks import task_group
from pilotd_protocol.decoding import BadInput

PATIENCE = 60
# Cookies of other servers on loopback come along.
_MAX_HEAD_BYTES = 1 << 18


async def open_privately(url: str, folder: Path) -> bool:
    """The browser gets a private file, which leads to a ticket that is redeemed once for `url`.

    `folder` is the state folder, because the sandbox hides that from agents.
    """
    ticket, ended, redeemed = secrets.token_urlsafe(32), anyio.Event(), False

    async def answer(stream: SocketStream) -> None:
        nonlocal redeemed
        broken = anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError
        async with stream:
            with suppress(*broken):
                reader = BufferedByteReceiveStream(stream)
                head = await reader.receive_until(b"\r\n\r\n", _MAX_HEAD_BYTES)
                wanted = f"GET /{ticket} ".encode()
                if secrets.compare_digest(head[: len(wanted)], wanted) and not redeemed:
                    redeemed = True
                    headers = f"Location: {url}\r\nCache-Control: no-store\r\nContent-Length: 0"
                    await stream.send(f"HTTP/1.1 303 See Other\r\n{headers}\r\n\r\n".encode())
                    ended.set()

    def launch(page: Path, loop: anyio.lowlevel.EventLoopToken) -> None:
        if not webbrowser.open(page.as_uri()):
            with suppress(RuntimeError):
                anyio.from_thread.run_sync(ended.set, token=loop)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        port = listener.extra(SocketAttribute.local_port)
        page = _redirect(folder, f"http://127.0.0.1:{port}/{ticket}")
        try:
            async with task_group() as tasks:
                tasks.start_soon(listener.serve, answer)
                # Some browsers return only when closed, and anyio's threads hold up the exit.
                loop = anyio.lowlevel.current_token()
                threading.Thread(target=launch, args=(page, loop), daemon=True).start()
                with anyio.move_on_after(PATIENCE):
                    await ended.wait()
        finally:
            page.unlink(missing_ok=True)
    return redeemed


def _redirect(folder: Path, url: str) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", dir=folder, prefix="open-panel-", suffix=".html", delete=False
        ) as file:
            refresh = f'<meta http-equiv="refresh" content="0;url={url}">'
            file.write(f"<!doctype html>{refresh}<title>pilotd</title>\n")
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Use --print.") from None
    return Path(file.name)
