"""Whether a run goes in the sandbox, and what it may do there."""

from dataclasses import dataclass

from pilotd.config import ProfileConfig
from pilotd.errors import RunFailed
from pilotd.placement.interface import Machine
from pilotd.processes.bubblewrap import remedy
from pilotd.processes.launch import Confinement
from pilotd.state_folder import cache_name
from pilotd_protocol import ErrorKind, FailureKind, RpcError

TURNED_OFF = 'sandbox is "off"'


def cannot_contain(obstacle: str) -> RpcError:
    return RpcError(
        ErrorKind.INVALID_PARAMS, f'The autonomy "contained" is not possible: {obstacle}.'
    )


@dataclass(frozen=True)
class SandboxPolicy:
    rules: ProfileConfig
    # Why there is no sandbox, if there is none.
    reason: str | None

    @classmethod
    def of(cls, rules: ProfileConfig, machine: Machine) -> "SandboxPolicy":
        return cls(rules, TURNED_OFF if rules.sandbox == "off" else machine.sandbox_problem())

    def obstacle_to_containment(self, project: str, machine: Machine) -> str | None:
        if self.reason is not None:
            way_out = "" if self.reason == TURNED_OFF else f". {remedy(self.reason).rstrip('.')}"
            return f"it needs the sandbox, and {self.reason}{way_out}"
        if machine.holds_home(project):
            return "it hides the home folder, and the workspace holds that"
        return None

    def confinement(
        self,
        origin: str,
        folders: tuple[str, ...],
        readable: tuple[str, ...] = (),
        *,
        offline: bool = False,
    ) -> Confinement | None:
        """What a process that writes to `folders` may do, or None if it runs unconfined.

        Raises RunFailed if the config requires a sandbox and there is none.
        """
        if self.reason is None:
            writable = (*folders, *self.rules.writable)
            return Confinement(
                writable=writable,
                readable=readable,
                origin=origin,
                cache=cache_name(origin),
                network=not offline,
            )
        if self.rules.sandbox == "on" or offline:
            setting = 'sandbox = "on"' if self.rules.sandbox == "on" else "network = false"
            raise RunFailed(
                FailureKind.SANDBOX_UNAVAILABLE,
                f"The config says {setting}, and there is no sandbox: {self.reason}.",
                f"{remedy(self.reason)} Or change that setting.",
            )
        return None
