"""Finds the hosts on which an index of Python packages keeps its files. No tool can name them."""

import importlib
import re
from functools import partial

import anyio
import anyio.to_thread

from pilotd.config.checking import is_local
from pilotd.hosts import Address

_SECONDS, _PAGE_BYTES = 10, 256 * 1024
_LINK = re.compile(rb"""href=["'](https?://[^/"']+)/[^"']*\.(?:whl|tar\.gz)[#"']""")


async def download_hosts(index: str) -> set[Address]:
    """Those that its page for pip links to, as nearly every index has one."""
    await anyio.to_thread.run_sync(importlib.import_module, "httpx2")
    import httpx2

    page, url = b"", f"{index.rstrip('/')}/pip/"
    new_client = partial(httpx2.AsyncClient, trust_env=not is_local(url))
    try:
        with anyio.move_on_after(_SECONDS):
            async with (
                await anyio.to_thread.run_sync(new_client) as client,
                client.stream("GET", url, headers={"Accept": "text/html"}) as response,
            ):
                async for data in response.aiter_bytes():
                    if len(page := page + data) > _PAGE_BYTES:
                        break
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError):
        return set()
    found = (Address.of_url(link.decode(errors="replace")) for link in _LINK.findall(page))
    return {address for address in found if address and not address.is_private}
