"""One file a namespace. Importing this package fills the dispatch table."""

from pilotd.api.handlers import backend, daemon, event, grant, permission, plan, run

__all__ = ["backend", "daemon", "event", "grant", "permission", "plan", "run"]
