"""Asks the user's own tools for the settings that a hidden home folder would take from them."""

import ast
import json
import os
import re
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from pilotd.errors import RunFailed
from pilotd.hosts import Address
from pilotd.logs import log
from pilotd.masking import without_url_credentials
from pilotd.processes.launch import Confinement, Launch
from pilotd.processes.launcher import Launcher
from pilotd.state_folder import cache_name

_SECONDS = 20
_URL = re.compile(r"https?://[^\s,|'\"()<>]+")
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")
_GIT_KEYS = r"^(user\.(name|email)|filter\.lfs\..*|core\.(autocrlf|eol)|init\.defaultbranch)$"


@dataclass
class ToolSettings:
    # Variables that give the tools the same settings. None holds a password.
    env: dict[str, str] = field(default_factory=dict)
    indexes: set[Address] = field(default_factory=set)
    # The indexes of Python packages, whose files may lie on another host.
    python_indexes: set[str] = field(default_factory=set)

    def add(self, variable: str | None, value: str, *, python: bool = False) -> None:
        value = without_url_credentials(value)
        if variable is not None:
            self.env[variable] = value
        for url in _URL.findall(value):
            self.indexes |= {*filter(None, [Address.of_url(url)])}
            self.python_indexes |= {url} if python else set()


# Runs a tool, and returns its output. That is empty if the tool is missing or fails.
_Ask = Callable[[Sequence[str]], Awaitable[str]]


async def ask_tools(launcher: Launcher, project: str) -> ToolSettings:
    """They run in the user's folder, since a step could change the settings in the copy."""

    async def ask(argv: Sequence[str]) -> str:
        own = os.path.join(project, ".venv/bin", argv[0])
        if (program := shutil.which(argv[0]) or shutil.which(own)) is None:
            return ""
        launch = Launch(
            run_id="",
            role="settings",
            label=argv[0],
            hint="",
            argv=[program, *argv[1:]],
            folder=project,
            env={"COLUMNS": "10000", "NO_COLOR": "1", "npm_config_update_notifier": "false"},
            confinement=Confinement(
                writable=(), origin=project, cache=cache_name(project), network=False
            ),
        )
        try:
            status, output, _ = await launcher.capture(launch, b"", _SECONDS)
        except RunFailed as error:
            log.warning("tool.not_asked", tool=argv[0], error=str(error))
            return ""
        return "" if status else output.decode(errors="replace")

    settings = ToolSettings()
    async with anyio.create_task_group() as tasks:
        for read in (_pip, _uv, _npm, _yarn, _go, _git):
            tasks.start_soon(read, ask, settings)
    return settings


async def _pip(ask: _Ask, settings: ToolSettings) -> None:
    pip = (
        ["pip"] if shutil.which("pip") or not shutil.which("python3") else ["python3", "-m", "pip"]
    )
    listed, found = await ask([*pip, "config", "list"]), {}
    # From the weakest to the strongest.
    for section in ("global", "install", ":env:"):
        for key, quoted in re.findall(rf"(?m)^{section}\.([\w-]+)=(.*)$", listed):
            with suppress(ValueError, SyntaxError):
                found[key] = " ".join(ast.literal_eval(quoted).split())
    for key in found.keys() & _PIP_KEYS:
        variable = f"PIP_{key.upper().replace('-', '_')}"
        settings.add(variable, found[key], python=key.endswith("index-url"))
    if "index-url" not in found:
        usage = await ask([*pip, "install", "--help"])
        if default := re.search(r"--index-url <url>.*?\(default\s+(\S+?)\)", usage, re.DOTALL):
            settings.add(None, default[1], python=True)


async def _uv(ask: _Ask, settings: ToolSettings) -> None:
    lines = await ask(["uv", "pip", "compile", "--offline", "--no-header", "--emit-index-url", "-"])
    for flag, variable in (
        ("index-url", "UV_INDEX_URL"),
        ("extra-index-url", "UV_EXTRA_INDEX_URL"),
    ):
        if urls := re.findall(rf"(?m)^--{flag} (\S+)", lines):
            # An index of the project's own is in the copy, and may be for some packages only.
            is_own = flag == "extra-index-url" and variable not in os.environ
            settings.add(None if is_own else variable, " ".join(urls), python=True)


async def _npm(ask: _Ask, settings: ToolSettings) -> None:
    with suppress(ValueError, AttributeError):
        for key, value in json.loads(await ask(["npm", "config", "list", "--json"])).items():
            if isinstance(value, str) and re.fullmatch(r"(@[\w.-]+:)?registry|cafile", key):
                settings.add(f"npm_config_{key}", value)


async def _yarn(ask: _Ask, settings: ToolSettings) -> None:
    keys = {"registry": "YARN_REGISTRY", "npmRegistryServer": "YARN_NPM_REGISTRY_SERVER"}
    # Each generation of yarn knows one of them.
    for key, variable in keys.items():
        if url := _URL.fullmatch((await ask(["yarn", "config", "get", key])).strip()):
            return settings.add(variable, url[0])


async def _go(ask: _Ask, settings: ToolSettings) -> None:
    names = ("GOPROXY", "GOSUMDB", "GOPRIVATE")
    values = dict(zip(names, (await ask(["go", "env", *names])).splitlines(), strict=False))
    for name, value in values.items():
        settings.add(name, value)
    if "." in (checksums := re.split(r"[+ ]", values.get("GOSUMDB", ""))[0]):
        settings.add(None, f"https://{checksums}")


async def _git(ask: _Ask, settings: ToolSettings) -> None:
    entries = await ask(["git", "config", "--null", "--get-regexp", _GIT_KEYS])
    last = dict(entry.partition("\n")[::2] for entry in entries.split("\0") if entry)
    settings.env["GIT_CONFIG_COUNT"] = str(len(last))
    for number, (key, value) in enumerate(last.items()):
        settings.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
