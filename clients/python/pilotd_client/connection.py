"""A connection that outlasts its sockets."""

import anyio
import anyio.abc
import msgspec

from pilotd_client.address import Address
from pilotd_client.errors import ConnectionFailed, Unauthorized
from pilotd_client.link import Link, LinkLost
from pilotd_protocol import Hello, RpcError

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0


class Connection:
    def __init__(
        self, address: Address, patience: float, viewer: str | None, tasks: anyio.abc.TaskGroup
    ) -> None:
        self.tasks = tasks
        self._address = address
        self._patience = patience
        self._hello = {"viewer": viewer} if viewer else {}
        self._link: Link | None = None
        self._dialling = anyio.Lock()

    async def link(self) -> Link:
        """The live link. A first connection is tried once; a lost one, until patience ends."""
        if self._link is not None and self._link.alive:
            return self._link
        deadline = anyio.current_time() + (0 if self._link is None else self._patience)
        pause = _FIRST_PAUSE
        async with self._dialling:
            while self._link is None or not self._link.alive:
                try:
                    self._link = await self._dial()
                except (ConnectionFailed, RpcError) as error:
                    if isinstance(error, Unauthorized) or anyio.current_time() >= deadline:
                        raise
                    await anyio.sleep(pause)
                    pause = min(pause * 2, _LONGEST_PAUSE)
            return self._link

    async def _dial(self) -> Link:
        if self.tasks.cancel_scope.cancel_called:
            raise RuntimeError("This client is closed.")
        url, token, trust = self._address.resolve()
        link = await Link.dial(url, token, trust, remote=self._address.url is not None)
        self.tasks.start_soon(link.read, self.tasks)
        try:
            hello = msgspec.json.decode(await link.request("client.hello", self._hello), type=Hello)
        except (LinkLost, msgspec.DecodeError):
            raise ConnectionFailed(f"The daemon at {url} hung up.") from None
        link.max_request_bytes = hello.max_request_bytes
        return link
