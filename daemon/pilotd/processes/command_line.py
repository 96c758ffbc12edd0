"""From a `Launch` to the command and the environment that start it, on this machine."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pilotd.processes.bubblewrap import Bubblewrap
from pilotd.processes.environment import NO_KEYBOARD, USUAL_VARIABLES, only, without_paths_into
from pilotd.processes.launch import Launch, NotStarted


class CommandLine:
    """`added` goes over the environment. It and its methods raise NotStarted."""

    def __init__(self, launch: Launch, added: Mapping[str, str]) -> None:
        self.env = env = _environment(launch) | {**added}
        if not os.path.isdir(launch.folder):
            raise NotStarted(f"the workspace {launch.folder} is gone", "Restore it.")
        path = env.get("PATH", os.defpath)
        name = os.path.expanduser(launch.argv[0])
        # Relative to the daemon, never to the workspace, whose files an agent can write.
        program = shutil.which(name, path=path)
        # An agent may be installed in the folder that is avoided.
        program = program or (shutil.which(name) if launch.avoided else None)
        if program is None:
            where = "is not an executable file" if os.sep in name else f"is not on PATH ({path})"
            raise NotStarted(f'"{name}" {where}', launch.hint)
        if launch.python is not None:
            env |= {"VIRTUAL_ENV": launch.python, "PATH": f"{launch.python}/bin{os.pathsep}{path}"}
        self._launch = launch
        self._program = program

    def argv(self, sandbox: Bubblewrap | None) -> list[str]:
        """It blocks if the process is confined."""
        launch = self._launch
        argv = [os.path.abspath(self._program), *launch.argv[1:]]
        if sandbox is None or launch.confinement is None:
            self.env |= launch.variables
            return argv
        with self.explaining():
            argv = sandbox.wrap(argv, launch.folder, self.env, launch.confinement)
        argv[1:1] = (word for pair in launch.variables.items() for word in ("--setenv", *pair))
        return argv

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            cause = f'the interpreter on the first line of "{self._program}" does not exist'
            raise NotStarted(cause, self._launch.hint) from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise NotStarted(f'"{self._program}": {cause}', self._launch.hint) from None


def _environment(launch: Launch) -> dict[str, str]:
    own = without_paths_into(launch.avoided, os.environ) if launch.avoided else dict(os.environ)
    if containment := launch.confinement and launch.confinement.containment:
        own = {**containment.env, **only((*USUAL_VARIABLES, *containment.passed), own)}
    given = {**own, **({} if launch.tty else NO_KEYBOARD), **launch.env, "PWD": launch.folder}
    return {k: v for k, v in given.items() if v is not None and not k.startswith("PILOTD_")}
