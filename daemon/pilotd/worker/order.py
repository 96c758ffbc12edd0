"""What the daemon tells a worker before there is a link."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Order:
    id: str
    # The pool's folder on the node.
    folder: str
    # Names the workspace's place. An agent finds its conversations by that path.
    slot: str
    # Seconds for which it goes on after the daemon last heard it.
    lease: float
    # Goes over the node's own environment.
    env: dict[str, str]
    # For a pod, which connects to the daemon: what lets it do so.
    key: str = ""

    @property
    def patience(self) -> float:
        """Seconds of silence after which a connection is given up, and another tried."""
        return self.lease / 4

    @property
    def marker(self) -> str:
        """The variable that all its processes carry."""
        return f"PILOT_{self.id.upper()}"


@dataclass(frozen=True)
class Folders:
    """Where a worker keeps things on its node."""

    top: Path
    own: Path
    slot: Path

    @classmethod
    def of(cls, order: Order) -> "Folders":
        top = Path(order.folder).expanduser().resolve()
        return cls(top, top / "workers" / order.id, top / "trees" / order.slot)

    @property
    def code(self) -> Path:
        return self.own / "code"

    @property
    def provided(self) -> Path:
        """Files of the daemon's machine, each under its own path there."""
        return self.own / "provided"

    @property
    def stores(self) -> Path:
        """The repositories that later workers share."""
        return self.top / "stores"

    @property
    def caches(self) -> Path:
        return self.top / "caches"
