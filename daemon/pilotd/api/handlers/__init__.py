"""One file a namespace. Importing this package fills the dispatch table."""

from pilotd.api.handlers import backend, daemon, event, grant, permission, plan, profile, run, skill

__all__ = ["backend", "daemon", "event", "grant", "permission", "plan", "profile", "run", "skill"]
