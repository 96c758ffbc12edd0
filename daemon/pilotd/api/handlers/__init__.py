"""One file a namespace. Importing this package fills the dispatch table."""

from pilotd.api.handlers import daemon, event, permission, plan, run

__all__ = ["daemon", "event", "permission", "plan", "run"]
