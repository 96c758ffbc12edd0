"""What can be promised of a pool before any of its nodes has been asked."""

from pilotd.config import KubernetesPool, PoolConfig
from pilotd.errors import RunFailed
from pilotd.processes.bubblewrap import remedy
from pilotd.processes.launch import Confinement
from pilotd_protocol import FailureKind


class PoolPromises:
    """A `Machine`. A node that turns out to have no sandbox refuses the run, so none goes bare."""

    def __init__(self, config: PoolConfig) -> None:
        self.in_pods = isinstance(config, KubernetesPool)

    def sandbox_problem(self) -> str | None:
        return None

    def holds_home(self, folder: str) -> bool:
        return False

    def require_confinable(self, confinement: Confinement, problem: str | None, node: str) -> None:
        """`problem` is what the node says of bubblewrap."""
        if problem:
            raise RunFailed(
                FailureKind.SANDBOX_UNAVAILABLE,
                f'There is no sandbox on "{node}": {problem}.',
                f'{remedy(problem)} Or set sandbox = "off" in the profile.',
            )
        if self.in_pods and not (confinement.network or confinement.containment):
            raise RunFailed(
                FailureKind.SANDBOX_UNAVAILABLE,
                "The config says network = false, and a pod cannot keep one command offline.",
                'Use the autonomy "contained", or change that setting.',
            )

    def shortfalls(self, *, contained: bool, limited: bool) -> list[str]:
        """What holds on the daemon's machine and not here, for a person to know."""
        limits = "the pool's cpu and memory hold instead" if self.in_pods else "nothing does"
        found = {
            f"memory_limit and process_limit do not hold there, and {limits}.": limited,
            "The pod is the sandbox, so nothing in it is read-only: only permissions keep an "
            "agent from its own settings, and a reviewer from the files.": self.in_pods,
            "It is contained only if the cluster's network plugin enforces NetworkPolicy.": (
                self.in_pods and contained
            ),
        }
        return [text for text, holds in found.items() if holds]
