"""The description of a process to start, on whichever machine."""

import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pilotd.hosts import Address
from pilotd.processes.view import View
from pilotd.proxy.gate import AgentHosts, Gate


@dataclass(frozen=True, kw_only=True)
class Containment:
    """What a contained process gets of the home folder, the environment and the network."""

    readable: tuple[str, ...]
    # Patterns for the daemon's variables that it gets, beside the usual ones.
    passed: tuple[str, ...]
    # Goes under those.
    env: Mapping[str, str]
    # None on a pool's node, since the proxy stays with the daemon.
    gate_for: Callable[[AgentHosts | None], Gate] | None
    # Those that are on the machine's loopback appear on its own, at the same port.
    forwarded: tuple[Address, ...]
    # These three are for an agent. Its `settings` are read-only, even where they lie in its state.
    agent: AgentHosts | None = None
    settings: tuple[str, ...] = ()
    # Those that it will start, which may not be on PATH.
    programs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """What a process may do. Unless it is contained, all that is not named can be read."""

    writable: tuple[str, ...]
    # An agent's own files, which it can write. `~` is expanded, and one that ends in `/` is made.
    state: tuple[str, ...] = ()
    # JSON files among `state` that are saved through a temporary file beside them.
    rewritten: tuple[str, ...] = ()
    # Shown although they lie in the daemon's state folder, or in a private one.
    readable: tuple[str, ...] = ()
    # The user's folder, and the name of the cache that runs for it share.
    origin: str
    cache: str
    # Where a plan's copy appears. It can be written if its place on disk is `writable`.
    view: View = field(default_factory=View)
    # Paths among the view's originals that appear empty.
    masked: tuple[str, ...] = ()
    # Links whose targets are shown in their place, since the copy may cover those.
    followed: tuple[str, ...] = ()
    network: bool = True
    # For an agent that nests a sandbox of its own, which cannot be done as root.
    not_root: bool = False
    containment: Containment | None = None


@dataclass(frozen=True, kw_only=True)
class Launch:
    run_id: str
    role: str
    # What an error calls it, and what the error advises if it does not start.
    label: str
    hint: str
    argv: Sequence[str]
    folder: str
    # Goes over the daemon's environment. None removes a variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # Set only inside the sandbox, so that their values have no say in what it shows.
    variables: Mapping[str, str] = field(default_factory=dict)
    confinement: Confinement | None = None
    # A virtual environment for what the program runs. The program itself is found without it.
    python: str | None = None
    # No entry of the daemon's environment may lead into this folder.
    avoided: str | None = None
    # An agent is talked to over its pipes. A command reads nothing and has one output.
    conversational: bool = False
    # The path of a pseudo-terminal to run on, in place of pipes.
    tty: str | None = None


class NotStarted(Exception):
    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
