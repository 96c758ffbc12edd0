"""What a pool's table must hold beyond its types."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from pilotd.config import KubernetesPool, PoolConfig, Section, SshPool
from pilotd.hosts import Address
from pilotd_protocol.decoding import BadInput, convert


class _Named(Struct):
    name: str


class _PodSpec(Struct):
    """The parts that pilotd adds to."""

    containers: list[_Named] = []
    volumes: list[_Named] = []


class _PodTemplate(Section, kw_only=True, frozen=True):
    metadata: dict[str, Any] = {}
    spec: _PodSpec | None = None


def check_pool(table: str, pool: PoolConfig) -> None:
    """Raises BadInput."""
    for name, value in pool.env.items():
        if not re.fullmatch(r"\w+", name, re.ASCII) or "\0" in value:
            raise BadInput(f"{table}.env: {name!r} cannot be a variable.")
    for key in ("python", "image", "context", "namespace"):
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", getattr(pool, key, None) or "unset"):
            raise BadInput(f"{table}.{key}: it has a space at an end, or a letter outside ASCII.")
    if isinstance(pool, KubernetesPool):
        _check_cluster(table, pool)
    else:
        _check_hosts(table, pool)


def _check_hosts(table: str, pool: SshPool) -> None:
    for host in pool.hosts:
        if not re.fullmatch(r"[\w\[][!-~]*", host, re.ASCII) or "," in host:
            raise BadInput(f'{table}.hosts: {host!r} is not one host. Write it like "me@box1".')
        if pool.hosts.count(host) > 1:
            raise BadInput(f'{table}.hosts: "{host}" is there twice. max_runs gives it more runs.')
    for option in pool.ssh_options:
        if not option.isprintable() or re.match(r"-\w\s", option):
            raise BadInput(f'{table}.ssh_options: give each word apart, like ["-p", "2222"].')
    if pool.ssh_options and not pool.ssh_options[0].startswith("-"):
        raise BadInput(f'{table}.ssh_options: they are flags of ssh, like ["-o", "Port=2222"].')
    parts = Path(pool.folder).parts
    if parts[:1] not in (("/",), ("~",)) or len(parts) < 2 or ".." in parts:
        raise BadInput(f"{table}.folder: name a folder for pilotd alone, from / or from ~.")


def _check_cluster(table: str, pool: KubernetesPool) -> None:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+m?", str(pool.cpu)):
        raise BadInput(f'{table}.cpu: write it like "2" or "500m".')
    if not re.fullmatch(r"[0-9]*\.?[0-9]+([KMGT]i|[kMGT])", pool.memory):
        raise BadInput(f'{table}.memory: write it like "2Gi" or "512Mi".')
    if pool.callback_url is not None:
        scheme, _, address = pool.callback_url.removesuffix("/").partition("://")
        if scheme not in ("tls", "wss", "https") or Address.parse(address) is None:
            raise BadInput(f'{table}.callback_url: write it like "tls://10.0.0.5:7432".')
    try:
        convert(pool.pod_template, _PodTemplate)
    except BadInput as error:
        raise BadInput(f"{table}.pod_template: {error}") from None
