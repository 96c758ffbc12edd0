"""Gemini CLI."""

import os
from dataclasses import replace

from pilotd.backends.json_paths import dig
from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.session_setup import SessionFacts, SessionSetup, lenient_json
from pilotd.config import ASK_USER
from pilotd.processes.view import is_within
from pilotd.tools.tool import ASK_USER_ALIAS

_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"


def _set_up(facts: SessionFacts) -> SessionSetup:
    # This tier outranks the user's and the workspace's rules.
    policy = "--admin-policy", str(facts.files / "gemini-policy.toml")
    return replace(_about_trust(facts), arguments=policy)


def _about_trust(facts: SessionFacts) -> SessionSetup:
    project = facts.original or facts.workspace
    if _is_trusted(facts, project):
        # A copy is as trusted as the folder that it was made of.
        return SessionSetup(env={_TRUST: "true"} if facts.original else {})
    warning = (
        f"Gemini does not trust {project}, so it works without the project's GEMINI.md and skills, "
        "and without pilotd's tools. To trust the folder, run `gemini` there once."
    )
    return SessionSetup(warnings=(warning,))


def _is_trusted(facts: SessionFacts, project: str) -> bool:
    """As Gemini decides it: by its variables, then its settings, then the closest rule."""
    env, resolve = facts.env, facts.paths.resolve
    if env.get("GEMINI_RESTRICTED_MODE") == "true" or env.get(_TRUST) == "false":
        return False
    settings = lenient_json(facts.text(os.path.join(facts.state, "settings.json")))
    if env.get(_TRUST) == "true" or dig(settings, "security", "folderTrust", "enabled") is False:
        return True
    usual = os.path.join(facts.state, "trustedFolders.json")
    written = lenient_json(facts.text(env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or usual))
    trusted, project = False, resolve(project)
    for path in sorted(written if isinstance(written, dict) else (), key=len):
        folder = resolve(os.path.dirname(path) if written[path] == "TRUST_PARENT" else path)
        if is_within(project, folder):
            trusted = written[path] in ("TRUST_FOLDER", "TRUST_PARENT")
        elif facts.original and written[path] == "DO_NOT_TRUST" and is_within(folder, project):
            # The workspace may be the copy of that very part.
            return False
    return trusted


PRESET = Preset(
    command=("gemini", "--acp"),
    install="npm install -g @google/gemini-cli",
    state=(("GEMINI_CLI_HOME", "", ".gemini/"),),
    asking_modes=("default", "plan"),
    set_up=_set_up,
    hosts=(
        *(
            f"{name}.googleapis.com"
            for name in ("generativelanguage", "cloudcode-pa", "aiplatform")
        ),
        *("oauth2.googleapis.com", "www.googleapis.com", "accounts.google.com"),
    ),
    unneeded_hosts=("play.googleapis.com", "*.google.internal"),
    variables=(
        "GEMINI_*",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_*",
        "GOOGLE_GENAI_*",
        "GOOGLE_*_BASE_URL",
        "METADATA_SERVER_DETECTION",
    ),
    settings=(("GEMINI_CLI_HOME", "", ".gemini/settings.json"),),
    # Under ACP it drops its own tool of this name, and any other with it.
    tool_names={ASK_USER: ASK_USER_ALIAS},
    # Only settings of the user's or of root's could raise it.
    call_limit=600,
    round_sign="mark_then_calls",
    round_mark="usage_update",
    command_in_title=True,
    auth_codes=(401,),
    key_variables=("GEMINI_API_KEY",),
    key_method="gemini-api-key",
    credentials_file="oauth_creds.json",
    file_method="oauth-personal",
    # Otherwise a change of method begins by deleting the file.
    file_method_env={"GEMINI_CLI_AUTH_OVERRIDE": "oauth-personal"},
    unusable_methods=("vertex-ai", "gateway"),
)
