"""One try at delivering a notice. It travels as JSON, and never in a command line or a header."""

import base64
import hmac
import importlib
import math
import time
from functools import partial

import anyio
import anyio.abc
import anyio.to_thread
import msgspec

from pilotd.config import NotificationConfig
from pilotd.config.checking import is_local
from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch, describe_exit
from pilotd.processes.launcher import Launcher
from pilotd.processes.own_commands import run_own_command
from pilotd.store.journal import new_id
from pilotd_protocol import Notice
from pilotd_protocol.durations import duration_text

TIMEOUT = 30


async def deliver(notice: Notice, target: NotificationConfig, launcher: Launcher) -> str | None:
    """Send a notice to a target once. Returns why that failed, or None."""
    body = msgspec.json.encode(notice)
    with anyio.move_on_after(TIMEOUT):
        if target.command is None:
            return await _post(notice.id, body, target)
        return await _run(body, target.command, launcher)
    return f"It took over {duration_text(TIMEOUT)}."


async def _post(notice_id: str, body: bytes, target: NotificationConfig) -> str | None:
    """Post a notice, signed as the Standard Webhooks specification says."""
    await anyio.to_thread.run_sync(importlib.import_module, "httpx2")
    import httpx2

    sent = str(int(time.time()))
    signature = hmac.digest(target.signing_key(), f"{notice_id}.{sent}.".encode() + body, "sha256")
    headers = {
        **target.headers,
        "Content-Type": "application/json",
        "webhook-id": notice_id,
        "webhook-timestamp": sent,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    url = target.url or ""
    # Loading the certificates takes a tenth of a second.
    new_client = partial(httpx2.AsyncClient, timeout=None, trust_env=not is_local(url))
    try:
        async with (
            await anyio.to_thread.run_sync(new_client) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return None if response.is_success else f"It answered {response.status_code}."
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        # The URL may itself be a secret.
        return f"{type(error).__name__}: {str(error).replace(url, 'its url')}"


async def _run(body: bytes, command: list[str], launcher: Launcher) -> str | None:
    launch = Launch(
        run_id=new_id("notice"),
        role="command",
        label="The command",
        hint="Check it in the config.",
        argv=command,
        folder="/",
    )
    try:
        done = await run_own_command(launcher, launch, body + b"\n", math.inf)
    except RunFailed as error:
        return str(error)
    return f"It {describe_exit(done.code)}: {done.errors[-300:].strip()}" if done.code else None
