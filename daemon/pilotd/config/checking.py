"""What a config must hold beyond its types. Each check raises BadInput."""

import ipaddress
import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pilotd.config import (
    MIB,
    OWN_SERVER,
    SHELL_BACKEND,
    Config,
    KubernetesPool,
    NotificationConfig,
    Safeguards,
    ServerConfig,
)
from pilotd.config.pool_checks import check_pool
from pilotd.hosts import parse_entry
from pilotd_protocol.decoding import BadInput, suggestion


def parse_listen(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise BadInput(f'"{address}" is not HOST:PORT. Write it like "127.0.0.1:7431".')
    return host.strip("[]"), int(port)


def check_config(config: Config, presets: Collection[str]) -> None:
    if config.listen is not None:
        _check_listen("listen", config.listen)
    for name, backend in config.backends.items():
        if name == SHELL_BACKEND:
            raise BadInput(f"backends.{name}: this name is built in. Choose another.")
        if isinstance(backend, ServerConfig):
            _check_server(f"backends.{name}", backend)
            continue
        _check_folders(f"backends.{name}.state", backend.state)
        credentials = [backend.credentials_file] if backend.credentials_file else []
        _check_folders(f"backends.{name}.credentials_file", credentials)
        if backend.preset is not None:
            check_known(f"backends.{name}.preset", backend.preset, presets)
        elif backend.command is None and name not in presets:
            raise BadInput(
                f'backends.{name}: set command = ["program", "argument"], '
                f"or a preset ({', '.join(presets)})."
            )
    backends = [*config.backends, *(name for name in presets if name not in config.backends)]
    for name, profile in config.profiles.items():
        if profile.backend is None and name not in backends:
            raise BadInput(f'profiles.{name}: "backend" is required. {suggestion(name, backends)}')
        check_known(f"profiles.{name}.backend", profile.backend or name, backends)
        _check_rules(f"profiles.{name}", profile)
        if profile.pool is not None:
            check_known(f"profiles.{name}.pool", profile.pool, config.pools)
            if isinstance(config.backends.get(profile.backend or name), ServerConfig):
                raise BadInput(f"profiles.{name}.pool: a Skill-Runner works on its own server.")
        for other in profile.fallback:
            check_known(f"profiles.{name}.fallback", other, [*config.profiles, *backends])
            if other == name or profile.fallback.count(other) > 1:
                raise BadInput(f'profiles.{name}.fallback: "{other}" would be tried twice.')
        for server in profile.mcp_servers:
            check_known(f"profiles.{name}.mcp_servers", server, config.mcp_servers)
    for name, pool in config.pools.items():
        check_pool(f"pools.{name}", pool)
        if isinstance(pool, KubernetesPool) and pool.listen is not None:
            _check_listen(f"pools.{name}.listen", pool.listen)
    parts = Path(config.skills_folder).parts
    if not parts or {"/", ".."} & set(parts) or not config.skills_folder.isprintable():
        raise BadInput('skills_folder: name a folder inside the workspace, such as "Pilot/Skills".')
    _check_rules("defaults", config.defaults)
    for name, entry in config.mcp_servers.items():
        if name.startswith(OWN_SERVER):
            raise BadInput(
                f'mcp_servers.{name}: names that start with "{OWN_SERVER}" are built in.'
            )
        if (entry.command is None) == (entry.url is None):
            raise BadInput(f"mcp_servers.{name}: set either command or url.")
    _check_folders("workspace_roots", config.workspace_roots)
    if config.backups is not None:
        _check_folders("backups.folder", [config.backups.folder])
        folder = os.path.expanduser(config.backups.folder)
        if any(Path(p).expanduser().is_relative_to(folder) for p in ("~", *config.workspace_roots)):
            raise BadInput("backups.folder: runs cannot see it, so give it a folder of its own.")
        if not config.backups.seconds:
            raise BadInput('backups.every: give seconds, or write it like "6h" or "1d".')
    if config.tls is not None:
        _check_folders("tls", [config.tls.cert, config.tls.key])
    for name, target in config.notifications.items():
        _check_notification(f"notifications.{name}", target)
    for name, delivery in config.deliveries.items():
        if not delivery.remote.isprintable() or delivery.remote != delivery.remote.strip():
            raise BadInput(f'deliveries.{name}.remote: give a name such as "origin", or a URL.')
    if config.default_profile is not None:
        check_known("default_profile", config.default_profile, [*config.profiles, *backends])


def _check_listen(key: str, address: str) -> None:
    try:
        parse_listen(address)
    except BadInput as error:
        raise BadInput(f"{key}: {error}") from None


def _check_notification(table: str, target: NotificationConfig) -> None:
    if (target.command is None) == (target.url is None):
        raise BadInput(f"{table}: set either command or url.")
    if target.url is None and (target.secret or target.headers):
        raise BadInput(f"{table}: secret and headers go with a url.")
    if target.url is not None and not is_web_address(target.url):
        raise BadInput(f'{table}.url: write it like "https://example.org/hook".')
    if target.url is not None and not target.secret:
        raise BadInput(f"{table}.secret: it is required, to sign each request.")
    try:
        target.signing_key()
    except ValueError:
        raise BadInput(f"{table}.secret: what follows whsec_ must be base64.") from None
    _check_headers(f"{table}.headers", target.headers)


def _check_server(table: str, server: ServerConfig) -> None:
    if not is_web_address(server.url) or {"@", "?", "#"} & set(server.url):
        raise BadInput(
            f'{table}.url: write it like "http://127.0.0.1:8000". '
            "Credentials go in username and password, or in headers."
        )
    if (server.username is None) != (server.password is None):
        raise BadInput(f"{table}: username and password go together.")
    if server.client_key and not server.client_cert:
        raise BadInput(f"{table}.client_key: it needs client_cert.")
    _check_headers(f"{table}.headers", server.headers)
    for key in ("ca_file", "client_cert", "client_key"):
        _check_folders(f"{table}.{key}", [path] if (path := getattr(server, key)) else [])


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(sound) and url.isprintable() and " " not in url


def is_local(url: str) -> bool:
    """Whether a URL names this machine, which a proxy could not reach."""
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _check_headers(key: str, headers: dict[str, str]) -> None:
    for name, value in headers.items():
        sound = value.isascii() and value.isprintable() and value == value.strip()
        if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and sound):
            raise BadInput(f"{key}.{name}: a header is plain ASCII, on one line.")


def _check_rules(table: str, rules: Safeguards) -> None:
    """Refuse a rule that can never match, since it would silently guard nothing."""
    if rules.memory_limit is not None and not MIB <= (rules.memory_bytes or 0) < 1 << 60:
        raise BadInput(f'{table}.memory_limit: give at least 1M, in bytes or like "2G".')
    _check_folders(f"{table}.writable", rules.writable)
    _check_folders(f"{table}.readable", rules.readable)
    for key in ("allow_hosts", "deny_hosts"):
        for entry in getattr(rules, key):
            if parse_entry(entry) is None:
                raise BadInput(
                    f"{table}.{key}: {entry!r} is not a host. "
                    'Write it like "example.org", "*.example.org" or "example.org:8443".'
                )
    for name in rules.pass_env:
        if not re.fullmatch(r"[\w*]+", name, re.ASCII):
            raise BadInput(f'{table}.pass_env: {name!r} is not a name. Write it like "AWS_*".')
    for key in ("allow_commands", "deny_commands"):
        for rule in getattr(rules, key, ()):
            lexer = shlex.shlex(rule, posix=False, punctuation_chars=True)
            try:
                sound = shlex.split(rule) and not any(word[0] in "();<>|&" for word in lexer)
            except ValueError:
                sound = False
            if not sound or "\xa0" in rule:
                raise BadInput(
                    f'{table}.{key}: {rule!r} is not one command. Write it like "git push *".'
                )
    for key in ("allow_paths", "deny_paths"):
        for rule in getattr(rules, key, ()):
            if rule != rule.strip() or rule[:1] in "!#" or ".." in rule.split("/") or "\\" in rule:
                raise BadInput(
                    f'{table}.{key}: {rule!r} is not a path pattern. Write it like "docs/".'
                )


def _check_folders(key: str, paths: list[str]) -> None:
    for path in paths:
        if not os.path.isabs(os.path.expanduser(path)):
            raise BadInput(f'{key}: "{path}" must be absolute, or start with ~.')


def check_known(key: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise BadInput(f'{key}: "{value}" is not known. {suggestion(value, choices)}')
