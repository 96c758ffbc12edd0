"""Workers in pods, through the user's own `kubectl`."""

import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import anyio

from pilotd.config import KubernetesPool
from pilotd.config.checking import parse_listen
from pilotd.hosts import Address
from pilotd.pools import manifests
from pilotd.pools.callback import BROKEN, Callback, Expected
from pilotd.pools.engine import Connection, Ended, Job, Unreachable, last_words
from pilotd.worker.link import PIECE_BYTES

_KUBECTL_SECONDS = 60
_POLL_SECONDS = 2
_STARTING = "Its pod to start."


class KubernetesEngine:
    def __init__(self, job: Job, config: KubernetesPool, callback: Callback) -> None:
        self._job = job
        self._config = config
        self._callback = callback
        self._name = manifests.name_of(job)
        self._expected: Expected | None = None
        self._has_connected = False

    async def submit(self) -> None:
        job, address = self._job, await self._address()
        wanted = manifests.job_for(job, self._config, address, self._callback.certificate)
        uid = await self._kubectl("create", "-o", "jsonpath={.metadata.uid}", given=wanted)
        self._expected = self._callback.expect(job.order)
        await self._kubectl(
            "create", given=manifests.owned_by(job, uid, self._expected.token, address)
        )

    @asynccontextmanager
    async def connection(self, tell: Callable[[str], None]) -> AsyncIterator[Connection]:
        expected = self._expected
        assert expected is not None
        tell(_STARTING)
        while expected.waiting is None:
            expected.arrived = anyio.Event()
            with anyio.move_on_after(_POLL_SECONDS):
                await expected.arrived.wait()
                break
            tell(await self._status())
        assert expected.waiting is not None
        (stream, early), expected.waiting, self._has_connected = expected.waiting, None, True

        async def receive() -> bytes:
            nonlocal early
            data, early = early, b""
            try:
                return data or await stream.receive(PIECE_BYTES)
            except BROKEN:
                return b""

        async def send(data: bytes) -> None:
            try:
                await stream.send(data)
            except BROKEN:
                raise BrokenPipeError from None

        try:
            yield receive, send
        finally:
            await anyio.aclose_forcefully(stream)

    async def cancel(self) -> bool:
        if self._expected is not None:
            await self._callback.forget(self._expected)
        await self._kubectl("delete", "job", self._name, "--ignore-not-found", "--wait=false")
        # A pod that the cluster has given up on may still run, so only its lease is proof.
        return False

    async def _status(self) -> str:
        """What the pod waits for. Raises Ended if it has ended."""
        selector = f"--selector={manifests.LABEL}={self._name}"
        try:
            pods = json.loads(await self._kubectl("get", "pods", selector, "-o", "json"))["items"]
            return (
                _waits_for(pods[0]["status"], self._has_connected) if pods else await self._no_pod()
            )
        except Unreachable as error:
            return f"Kubernetes to answer: {error}."

    async def _no_pod(self) -> str:
        """A quota or an admission rule can refuse it, and only an event tells of that."""
        if not await self._kubectl("get", "job", self._name, "--ignore-not-found", "-o", "name"):
            if self._has_connected:
                return _STARTING
            raise Ended("its Job was deleted")
        about = f"--field-selector=involvedObject.name={self._name},type=Warning"
        events = json.loads(await self._kubectl("get", "events", about, "-o", "json"))["items"]
        return f"Its pod to be made: {events[-1]['message'][:500]}" if events else _STARTING

    async def _address(self) -> Address:
        """Where pods find the daemon, which then listens there."""
        config = self._config
        if config.callback_url is None:
            host, port = await self._own_address(), 0
        else:
            parts = urlsplit(config.callback_url)
            host, port = parts.hostname or "", parts.port or 0
        bound = await self._callback.listen(
            *parse_listen(config.listen) if config.listen else (host, port)
        )
        # A contained pod can reach no name server.
        if self._job.contained:
            host = await _resolved(host)
        return Address(host, port or bound)

    async def _own_address(self) -> str:
        """That of this machine on the way to the cluster."""
        server = await self._kubectl(
            "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}"
        )
        cluster = await _resolved(urlsplit(server).hostname or "")
        if Address.of_ip(cluster, 1).is_loopback:
            raise Ended("pods cannot reach the daemon on loopback. Set the pool's callback_url")
        with socket.socket(
            socket.AF_INET6 if ":" in cluster else socket.AF_INET, socket.SOCK_DGRAM
        ) as probe:
            try:
                # It sends nothing.
                probe.connect((cluster, 1))
            except OSError as error:
                raise Unreachable(f"{cluster}: {error.strerror}") from None
            return str(probe.getsockname()[0])

    async def _kubectl(self, *words: str, given: manifests.Manifest | None = None) -> str:
        config = self._config
        flags = {"context": config.context, "namespace": config.namespace}
        command = [
            "kubectl",
            *(f"--{key}={value}" for key, value in flags.items() if value),
            *words,
        ]
        command += ["--validate=false", "--filename=-"] if given else []
        try:
            with anyio.fail_after(_KUBECTL_SECONDS):
                done = await anyio.run_process(
                    command, input=json.dumps(given).encode(), check=False, start_new_session=True
                )
        except TimeoutError:
            raise Unreachable("kubectl did not end in time") from None
        except OSError as error:
            kind = Ended if self._expected is None else Unreachable
            raise kind(f"kubectl did not start: {error.strerror}") from None
        if done.returncode:
            raise Unreachable(last_words(done.stderr.decode(errors="replace").splitlines()[-1:]))
        return done.stdout.decode(errors="replace")


def _waits_for(status: dict[str, Any], has_connected: bool) -> str:
    for container in status.get("containerStatuses", ()):
        state = container.get("state", {}) if container["name"] == manifests.CONTAINER else {}
        ended, waiting = state.get("terminated", {}), state.get("waiting", {})
        if ended and (ended.get("reason") != "ContainerStatusUnknown" or not has_connected):
            said = last_words(ended.get("message", "").splitlines())
            cause = f"its pod has ended ({ended.get('reason')})" + f": {said}" * bool(said)
            raise Ended(cause, out_of_memory=ended.get("reason") == "OOMKilled")
        if message := waiting.get("message"):
            return f"Its pod to start ({waiting.get('reason')}): {message[:500]}"
    if status.get("phase") == "Failed" and not has_connected:
        raise Ended(f"its pod has failed: {status.get('message', '')[:500]}")
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            return f"A node for its pod: {condition.get('message', '')[:500]}"
    return _STARTING


async def _resolved(host: str) -> str:
    try:
        return (await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM))[0][4][0]
    except OSError:
        raise Unreachable(f'the name "{host}" is not known') from None
