"""Passing a branch of the user's repository on: a push, and then the user's own command."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from pilotd.config import DeliveryConfig
from pilotd.errors import RunFailed
from pilotd.masking import Secrets, known_secrets, without_url_credentials
from pilotd.processes.launch import Launch, describe_exit
from pilotd.processes.launcher import Launcher
from pilotd.processes.own_commands import Finished, run_own_command
from pilotd.text import ending, plain
from pilotd.workspaces.git import OTHER_REPOSITORY
from pilotd_protocol import ErrorKind, RpcError

_URL = re.compile(r"https?://[^\s\"'<>]+")
_SHOWN_CHARS = 1000


class Publisher:
    """Both run in the user's repository, outside the sandbox. The methods raise RpcError."""

    def __init__(
        self, launcher: Launcher, plan_id: str, repository: Path, target: DeliveryConfig
    ) -> None:
        self._launcher = launcher
        self._plan_id = plan_id
        self._repository = repository
        self._target = target
        self._secrets = Secrets()
        self._secrets.add(*target.env.values())

    async def push(self, branch: str, commit: str, ours: Collection[str]) -> str:
        """Returns the remote's address. It can be repeated.

        The remote must lack the branch, or have it at one of `ours`. Otherwise a name such as
        `main` would move a branch of somebody else's.
        """
        remote, reference = self._target.remote, f"refs/heads/{branch}"
        listed = (await self._git("ls-remote", "--", remote, reference)).splitlines()
        there = next((line.split()[0] for line in listed if line.endswith(f"\t{reference}")), None)
        if there and there != commit and there not in ours:
            message = f'The remote has other work on "{branch}". Choose another branch.'
            raise RpcError(ErrorKind.CONFLICT, message)
        if there != commit:
            # The user's hooks run, since git-lfs uploads its files in one.
            alone = ("--no-follow-tags", "--recurse-submodules=no")
            await self._git("push", *alone, "--", remote, f"{commit}:{reference}")
        return self._shown(await self._git("ls-remote", "--get-url", "--", remote))

    async def run_command(self, report: str, variables: dict[str, str]) -> str | None:
        """Returns the last URL that it printed."""
        assert self._target.command is not None
        done = await self._run("The command", self._target.command, report.encode(), variables)
        found = _URL.findall(plain(done.output)) or _URL.findall(plain(done.errors))
        return self._shown(found[-1]) if found else None

    async def _git(self, *words: str) -> str:
        return (await self._run(f"git {words[0]}", ["git", *words], b"", {})).output

    async def _run(
        self, label: str, argv: Sequence[str], stdin: bytes, variables: dict[str, str]
    ) -> Finished:
        launch = Launch(
            run_id=self._plan_id,
            role="delivery",
            label=label,
            hint="Check the delivery in the config.",
            argv=argv,
            folder=str(self._repository),
            env={**dict.fromkeys(OTHER_REPOSITORY), **self._target.env, **variables},
        )
        try:
            done = await run_own_command(self._launcher, launch, stdin, self._target.timeout)
        except RunFailed as error:
            raise RpcError(ErrorKind.UNAVAILABLE, str(error)) from None
        if done.code:
            said = self._shown(done.errors or done.output)
            raise RpcError(ErrorKind.UNAVAILABLE, f"{label} {describe_exit(done.code)}: {said}")
        return done

    def _shown(self, text: str) -> str:
        masked = self._secrets.mask(known_secrets.mask(without_url_credentials(plain(text))))
        return ending(masked, _SHOWN_CHARS)
