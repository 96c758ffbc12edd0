"""Errors of the connection. A call that the daemon refuses raises RpcError."""


class ConnectionFailed(ConnectionError):
    """The daemon cannot be reached, or a call's outcome was lost with the connection."""


class NotRunning(ConnectionFailed):
    """No daemon holds the state folder."""


class Unauthorized(ConnectionFailed):
    """The daemon refused the token."""
