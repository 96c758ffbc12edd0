"""Putting a config in force: at the start, and again without touching live runs."""

import os
import ssl
from contextlib import suppress

from pilotd.api.listener import Listener, load_certificate
from pilotd.backends.catalog import Catalog
from pilotd.config import AgentConfig, Config
from pilotd.config.source import ConfigSource
from pilotd.logs import configure_logs, log
from pilotd.pools.service import Pools
from pilotd.skills.secrets import secret_values
from pilotd.skills.service import Skills
from pilotd.state_folder import StateFolder
from pilotd.storable import storable
from pilotd.workspaces.copies import Copies
from pilotd_protocol import Reloaded
from pilotd_protocol.decoding import BadInput


class Reloader:
    def __init__(
        self,
        source: ConfigSource,
        folder: StateFolder,
        listener: Listener,
        catalog: Catalog,
        skills: Skills,
        copies: Copies,
        pools: Pools,
    ) -> None:
        self._source = source
        self._folder = folder
        self._listener = listener
        self._catalog = catalog
        self._skills = skills
        self._copies = copies
        self._pools = pools
        self._token = folder.token()
        self._at_start = _settings_needing_restart(catalog.config)
        self._apply(catalog.config)

    def reload(self) -> Reloaded:
        """Read the config again and put it in force. After BadInput, nothing has changed."""
        try:
            config = self._source.load()
            if config.tls is not None:
                load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), config.tls)
            self._catalog.load(config)
        except BadInput as error:
            log.error("config.refused", error=str(error))
            raise BadInput(f"{error} The config from before stays in force.") from None
        self._apply(config)
        if config.tls is not None and self._listener.tls is not None:
            self._listener.renew(config.tls)
            # On a full disk, local clients go without the new certificate until the next reload.
            with suppress(OSError):
                self._folder.announce(self._listener.url, self._listener.certificate)
        waiting = [
            key
            for key, value in _settings_needing_restart(config).items()
            if value != self._at_start[key]
        ]
        log.info("config.reloaded", needs_restart=waiting)
        path = self._source.in_use
        return Reloaded(config_path=storable(str(path)) if path else None, needs_restart=waiting)

    def _apply(self, config: Config) -> None:
        secrets = {"the daemon's token": self._token, **_secrets(config)}
        configure_logs(config.log_level, config.log_format, config.log_prompts, secrets.values())
        self._skills.configure(config.skills_folder, secrets)
        self._copies.limits = config.limits
        self._pools.look_again()


def _settings_needing_restart(config: Config) -> dict[str, object]:
    return {
        "listen": config.listen,
        "tls": config.tls is not None,
        # The sandbox hides the keys and the backups that were named at the start.
        "tls.key": config.tls and config.tls.key,
        "backups.folder": config.backups and config.backups.folder,
        "allow_plaintext": config.allow_plaintext,
        "limits.max_request_bytes": config.limits.max_request_bytes,
    }


def _secrets(config: Config) -> dict[str, str]:
    """The secrets in the config and the environment, each keyed by a description of it."""
    found = secret_values(os.environ)
    tables = [server.env | server.headers for server in config.mcp_servers.values()]
    tables += [t.headers | {"secret": t.secret or ""} for t in config.notifications.values()]
    tables += [delivery.env for delivery in config.deliveries.values()]
    tables += [pool.env for pool in config.pools.values()]
    for backend in config.backends.values():
        if isinstance(backend, AgentConfig):
            tables.append(backend.env)
        else:
            tables.append(backend.headers | {"password": backend.password or ""})
    for number, table in enumerate(tables, 1):
        found |= {
            f"{what} ({number})" if what in found else what: v
            for what, v in secret_values(table).items()
        }
    return found
