"""The environment of a process that nobody sits in front of."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from pilotd.processes.view import is_within

# It ends at once, and so keeps the text that it was given.
_NO_EDITOR = shutil.which("true", path=os.defpath) or "true"
# None removes a variable.
NO_KEYBOARD: Mapping[str, str | None] = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "HGEDITOR", "JJ_EDITOR"), _NO_EDITOR),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("GIT_SEQUENCE_EDITOR", "GIT_ASKPASS", "SSH_ASKPASS", "SUDO_ASKPASS")),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "PIP_NO_INPUT": "1",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
}
# What a contained process gets of the daemon's environment. None of these holds a key.
USUAL_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "CI"),
    *("NO_COLOR", "XDG_*_HOME", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME"),
    *("GOROOT", "GOPATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "NVM_DIR", "VOLTA_HOME"),
    *("ASDF_DATA_DIR", "MISE_DATA_DIR", "UV_PYTHON_INSTALL_DIR", "PLAYWRIGHT_BROWSERS_PATH"),
)
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def only(patterns: Iterable[str], env: Mapping[str, str]) -> dict[str, str]:
    wanted = list(patterns)
    return {name: env[name] for name in env if any(fnmatchcase(name, one) for one in wanted)}


def loopback_unproxied(env: Mapping[str, str]) -> dict[str, str]:
    """Both spellings of NO_PROXY, with loopback added. Programs differ in which one they read."""
    exempt = {}
    for name in ("NO_PROXY", "no_proxy"):
        given = env.get(name) or env.get(name.swapcase()) or ""
        hosts = dict.fromkeys((*given.replace(",", " ").split(), *_LOOPBACK))
        # A star counts only when it stands alone.
        exempt[name] = "*" if given.strip() == "*" else ",".join(hosts)
    return exempt


def without_paths_into(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Lists such as PATH lose their entries that lead into a folder. Other variables go whole."""
    named = re.compile(rf"(?<![\w.]){re.escape(folder)}(?![^/\s\"',;])")

    def leads_in(part: str) -> bool:
        # A flag such as `--require=/a/b` holds a path too.
        if named.search(part):
            return True
        return part.startswith("/") and is_within(os.path.realpath(part), folder)

    kept = {}
    for name, value in env.items():
        if parts := [part for part in value.split(os.pathsep) if not leads_in(part)]:
            kept[name] = os.pathsep.join(parts)
    return kept
