"""What runs and backends may ask of the machine on which a run's processes run."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

from pilotd.errors import RunFailed
from pilotd.hosts import Address
from pilotd.processes.launch import Launch
from pilotd.processes.view import FileFacts, View
from pilotd.tools.tool import Tool, ToolEndpoint
from pilotd_protocol import FileEntry, FilePiece

T = TypeVar("T")


class Process(Protocol):
    """A process, together with all that it starts."""

    # Only a conversational process has `stdin` and `stderr`.
    stdin: ByteSendStream | None
    stdout: ByteReceiveStream
    stderr: ByteReceiveStream | None
    # The PATH that it was given.
    search_path: str

    @property
    def exit_code(self) -> int | None: ...

    async def wait(self) -> int: ...

    async def stop_after_exit(self, reading: anyio.CancelScope) -> None:
        """Wait for the exit, then stop its descendants, and give `reading` a moment to finish."""

    async def stop(self, grace: float = 0) -> None:
        """Stop it and its descendants. With `grace`, first close stdin and let it leave."""


class RunPaths(Protocol):
    """Files as a run sees them. Paths are absolute.

    The methods block. Call them in a thread, or in a function that is given to `ask`.
    """

    @property
    def view(self) -> View: ...

    async def ask(self, question: Callable[[], T], *, is_slight: bool = True) -> T:
        """Run a function that calls the other methods. A slight one calls only a few."""

    def expand_user(self, path: str) -> str: ...

    def resolve(self, path: str) -> str:
        """Follow links and `..`, as the run would."""

    def locate(self, path: str) -> str:
        """The place on disk that the run reaches by this path."""

    def file(self, path: str) -> FileFacts | None:
        """None unless the path leads to a regular file."""

    def read(self, path: str) -> bytes: ...

    def glob(self, pattern: str, folder: str) -> Iterator[str]:
        """The names that a shell in `folder` would put for a pattern."""

    def walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[list[str]]:
        """The files of each folder, in order. `enters` is asked about each inner folder's name."""


class UserTools(Protocol):
    """How the user has set up their package managers and git."""

    @property
    def env(self) -> Mapping[str, str]:
        """Gives the tools those settings where the home folder is hidden."""

    @property
    def indexes(self) -> Collection[Address]: ...

    async def download_hosts(self, denied: Sequence[str]) -> Collection[Address]:
        """Where the indexes keep their files. It may ask them, unless they match `denied`."""


class ResourceLimits(Protocol):
    def limit_passed(self) -> RunFailed | None:
        """Why the run must fail, once it has needed more than it may have."""


class Machine(Protocol):
    """What is known of a place for runs before one starts there."""

    def sandbox_problem(self) -> str | None:
        """Why the sandbox cannot be used there, if it cannot."""

    def holds_home(self, folder: str) -> bool: ...


class Placement(Machine, Protocol):
    """A machine for runs' processes."""

    is_remote: bool
    # The pod is then the sandbox, and nothing in it is read-only.
    in_pods: bool

    @property
    def python(self) -> str:
        """The interpreter from which a skill's virtual environment is made."""

    @property
    def search_path(self) -> str:
        """The PATH on which programs are found."""

    @property
    def environment(self) -> Mapping[str, str]:
        """What its processes start from."""

    async def provide(self, paths: Sequence[str]) -> None:
        """Make files and folders of the daemon's machine readable there. Raises RunFailed."""

    def path_of(self, path: str) -> str:
        """Where it has the workspace, something provided, or one of pilotd's own files."""

    def with_own_paths(self, text: str) -> str:
        """A text for an agent, with `path_of` the workspace and of each provided path."""

    async def user_tools(self, plan_id: str, project: str) -> UserTools:
        """As they are set in the user's folder. It needs the sandbox."""

    async def find_program(self, name: str, search_path: str | None = None) -> str | None: ...

    async def start(self, launch: Launch) -> Process:
        """Start a process, which the caller must `stop`. Raises RunFailed.

        It must find every folder that its confinement names, also those in the state folder.
        """

    def paths(self, view: View) -> RunPaths: ...

    async def expose_tools(self, tools: Callable[[], Sequence[Tool]]) -> ToolEndpoint:
        """Make tools reachable for a process there. They answer by the time this returns."""


class OwnMachine(Placement, Protocol):
    """The daemon's. Every workspace has its files here."""

    def limits_problem(self) -> str | None:
        """Why limits on memory and processes cannot hold here, if they cannot."""

    def limiting(
        self, run_id: str, memory: int | None, processes: int | None
    ) -> AbstractAsyncContextManager[ResourceLimits | None]:
        """The limits hold for all that the run starts in the block. None if there are none."""

    async def list_folder(
        self, workspace: View, path: str, after: str, limit: int
    ) -> list[FileEntry]:
        """List a folder for a client. Raises RpcError for a path outside `workspace.disk`."""

    async def read_file(self, workspace: View, path: str, offset: int, length: int) -> FilePiece:
        """Read a file for a client. Raises RpcError for a path outside `workspace.disk`."""
