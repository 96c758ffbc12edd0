"""Where a run works, and what its processes may do there."""

from dataclasses import replace

from pilotd.errors import RunFailed
from pilotd.processes.sandbox import Confinement
from pilotd.processes.view import View
from pilotd.runs.confining import Confining
from pilotd.workspaces.access import CopyAccess
from pilotd_protocol import FailureKind


class Site:
    """`workspace` is the place on disk, and `folder` is its path for the run."""

    def __init__(self, workspace: str, confining: Confining, copy: CopyAccess | None) -> None:
        self.rules = confining.rules
        self.view = copy.view(sandboxed=confining.reason is None) if copy else View()
        self.folder = self.view.as_seen(workspace)
        # The user's folder, while the copy does not cover it.
        self.avoided = copy.avoided if copy and not self.view.seen else None
        # All of a copy, so that a package of a monorepo can install at the top.
        self.writable = copy.tree if copy else workspace
        self._confining = confining
        self._copy = copy

    def confinement(
        self, origin: str, writable: tuple[str, ...], readable: tuple[str, ...], *, offline: bool
    ) -> Confinement | None:
        """Raises RunFailed if a sandbox is needed and there is none."""
        copy = self._copy
        confinement = self._confining.confinement(origin, writable, readable, offline=offline)
        if copy is None:
            return confinement
        if confinement is not None:
            return replace(
                confinement,
                readable=(*readable, copy.tree, *copy.alternates),
                view=self.view,
                masked=copy.in_project(copy.masked),
                followed=copy.borrowed,
            )
        if copy.environments:
            raise RunFailed(
                FailureKind.SANDBOX_UNAVAILABLE,
                f"There is no sandbox now ({self._confining.reason}), and without it the copy's "
                f"{copy.environments[0]} would run the files in your own folder.",
                "Bring the sandbox back and retry, or start a new plan.",
            )
        return None
