"""The HTTP proxy that is a contained process's only way out of its network namespace."""
