"""The ways to sign in to an agent: its own, and those that its preset or the config declares."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pilotd.backends.acp import wire
from pilotd.backends.acp.authenticate import authenticate
from pilotd.backends.dialog import Dialog
from pilotd.backends.keys import Keys
from pilotd.backends.presets.preset import Preset
from pilotd.config import AgentConfig, Limits
from pilotd.errors import RunFailed
from pilotd.processes.launch import Launch, describe_exit
from pilotd.processes.launcher import Launcher
from pilotd.processes.terminal import Terminal
from pilotd.state_folder import write_private
from pilotd_protocol import AuthKind, AuthMethod, FailureKind, FileSlot
from pilotd_protocol.decoding import BadInput, decode_json

_KEY, _FILE, _LOGIN = "key:", "file", "login"


class AgentSignIns:
    def __init__(
        self, name: str, config: AgentConfig, preset: Preset | None, launcher: Launcher, keys: Keys
    ) -> None:
        self._name = name
        self._launcher = launcher
        self._keys = keys
        self._declared: dict[str, wire.AuthMethod] = {}
        known = preset or Preset(command=(), install="", state=())
        variables = config.key_variables
        self.variables = known.key_variables if variables is None else variables
        # The agent's method reads only its usual variable.
        self._key_methods = dict.fromkeys(known.key_variables, known.key_method)
        self._hidden = {known.key_method, *known.unusable_methods}
        self._file = config.credentials_file and os.path.expanduser(config.credentials_file)
        # The agent's method reads only its usual file.
        self._file_method = known.file_method if self._file is None else None
        self._file_method_env = known.file_method_env
        if self._file is None and known.credentials_file:
            self._file = os.path.join(
                known.state_paths({**os.environ, **config.env})[0], known.credentials_file
            )
        self._login = config.login_command
        command = list(config.command or known.command)
        # Only where the command is the usual one, with nothing before it but a way to run it.
        if self._login is None and known.login_arguments and command[-1] == known.command[-1]:
            self._login = [*command[:-1], *known.login_arguments]

    def learn(self, hello: wire.Initialized) -> None:
        offered = hello.ways_to_sign_in()
        self._declared = {f"agent:{m.id}": m for m in offered if m.id not in self._hidden}

    def methods(self) -> list[AuthMethod]:
        found = [
            AuthMethod(
                name,
                AuthKind.TERMINAL if method.type == "terminal" else AuthKind.BROWSER,
                (method.name or method.id)[:200],
                (method.description or "")[:500],
            )
            for name, method in self._declared.items()
        ]
        found += [
            AuthMethod(f"{_KEY}{name}", AuthKind.SECRET, "API key", f"The agent gets it as {name}.")
            for name in self.variables
        ]
        if self._file:
            where = f"It is saved as {self._file}."
            found.append(AuthMethod(_FILE, AuthKind.FILE, "Credentials file", where))
        if self._login:
            found.append(AuthMethod(_LOGIN, AuthKind.TERMINAL, "Log in", " ".join(self._login)))
        return found

    async def carry_out(self, dialog: Dialog, agent: Callable[[], Launch], limits: Limits) -> None:
        chosen = dialog.method.id
        try:
            if chosen.startswith(_KEY):
                variable = chosen.removeprefix(_KEY)
                launch = agent()
                launch = replace(launch, env={**launch.env, variable: (key := await _key(dialog))})
                if method_id := self._key_methods.get(variable):
                    await authenticate(
                        self._name, self._launcher, launch, limits, method_id, dialog
                    )
                self._keys.set(variable, key)
            elif chosen == _FILE:
                await _import(dialog, Path(self._file or ""))
                if method_id := self._file_method:
                    launch = agent()
                    launch = replace(launch, env={**launch.env, **self._file_method_env})
                    await authenticate(
                        self._name, self._launcher, launch, limits, method_id, dialog
                    )
            elif chosen == _LOGIN:
                await self._in_terminal(dialog, replace(agent(), argv=self._login or ()))
            elif (method := self._declared.get(chosen)) is None:
                raise _failed("The agent no longer offers that method.")
            elif method.type == "terminal":
                await self._in_terminal(dialog, self._extended(agent(), method))
            else:
                await authenticate(self._name, self._launcher, agent(), limits, method.id, dialog)
        except OSError as error:
            raise _failed(f"Cannot write {error.filename}: {error.strerror}.") from None

    def _extended(self, launch: Launch, method: wire.AuthMethod) -> Launch:
        """The agent's variables go through `env`, so that they apply only inside the sandbox."""
        program = os.path.expanduser(launch.argv[0])
        found = shutil.which(program, path=launch.env.get("PATH"))
        argv = [os.path.abspath(found) if found else program, *launch.argv[1:], *method.args]
        pairs = [f"{name}={value}" for name, value in method.env.items() if name.isidentifier()]
        return replace(launch, argv=["/usr/bin/env", *pairs, *argv] if pairs else argv)

    async def _in_terminal(self, dialog: Dialog, launch: Launch) -> None:
        dialog.terminal = Terminal()
        dialog.show("Follow the steps in the terminal.")
        code = await dialog.terminal.run(self._launcher, replace(launch, conversational=False))
        if code:
            raise _failed(f"The login command {describe_exit(code)}.")


async def _key(dialog: Dialog) -> str:
    error = None
    while True:
        dialog.show("Paste the key.", takes="secret", error=error)
        key = (await dialog.submission()).secret
        if key.isascii() and key.isprintable() and " " not in key:
            return key
        error = "A key is one word of ASCII. Paste it again, with nothing around it."


async def _import(dialog: Dialog, path: Path) -> None:
    slot, error = FileSlot(name=path.name, accept=path.suffix or None), None
    while True:
        dialog.show("Choose the credentials file.", takes="credentials", files=[slot], error=error)
        text = (await dialog.submission()).credentials.get(path.name, "")
        try:
            if not text.strip() or (path.suffix == ".json" and not decode_json(text)):
                raise BadInput("it is empty")
            break
        except BadInput as problem:
            error = f"{path.name} cannot be used: {problem}."
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # It may hold sign-ins that the new one lacks. Renamed, so that no link is followed.
    if os.path.lexists(path):
        earlier = path.with_name(f"{path.name}.replaced")
        path.replace(earlier)
        if not earlier.is_symlink():
            earlier.chmod(0o600)
    write_private(path, text.encode())


def _failed(message: str) -> RunFailed:
    return RunFailed(FailureKind.AUTH_REQUIRED, message, "Try again, or choose another method.")
