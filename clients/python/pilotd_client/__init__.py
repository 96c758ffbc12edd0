"""The Python SDK for pilotd. Its types are those of `pilotd_protocol`."""

from pilotd_client.async_client import AsyncClient, connect_async
from pilotd_client.errors import ConnectionFailed, NotRunning, Unauthorized
from pilotd_client.lending import AsyncLoan
from pilotd_client.subscription import AsyncSubscription
from pilotd_client.sync_client import Client, Loan, Subscription, connect
from pilotd_protocol import RpcError

__all__ = [
    "AsyncClient",
    "AsyncLoan",
    "AsyncSubscription",
    "Client",
    "ConnectionFailed",
    "Loan",
    "NotRunning",
    "RpcError",
    "Subscription",
    "Unauthorized",
    "connect",
    "connect_async",
]
