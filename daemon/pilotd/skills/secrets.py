"""Finding secrets in text that an agent wants to keep. Pure."""

import re
from collections.abc import Mapping

_SHORTEST_VALUE = 8
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTHORIZATION", re.IGNORECASE)
# No form may look far ahead from each of many places, or a long text would take long.
_FORMS = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "an AWS key": r"\b(AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub or GitLab token": r"\b(gh[pousr]_|github_pat_|glpat-)[\w-]{20,}",
    "an API key": r"\b(sk-|[sr]k_live_|AIza|xox[abprs]-|hf_|npm_|pypi-)"
    r"(?=[\w-]{0,99}[\dA-Z])[\w-]{20}",
    "a JSON web token": r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
    "a password in a URL": r"://[^/\s:@]+:(?![$<{*]|pass(word)?@)[^/\s:@]{4,}@",
    "a bearer token": r"\b[Bb]earer (?=[\w.~+/-]*\d)[\w.~+/-]{20,}",
    # A digit tells a value from a word, a placeholder or a variable's name.
    "a secret's value": r"(?i:(secret|passw(or)?d|token|api[_-]?key|access[_-]?key)"
    r"(?!_?(i[sz]|name|ref|file|path|ur[il]|type))\w{0,20})"
    r"""["']?[ \t]*[:=][ \t]*["']?(?![/.~])(?=[\w+/!@#%^&*-]*\d)(?=[\w+/!@#%^&*-]*[A-Za-z])"""
    r"[\w+/!@#%^&*-]{10,}",
}


def secret_values(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that look as if they hold secrets, each under a description."""
    return {
        f"the value of {name}": value.removeprefix("Bearer ")
        for name, value in env.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_VALUE and value[0] != "/"
    }


def find_secret(text: str, known: Mapping[str, str]) -> str | None:
    """What was found and where, without the secret itself."""
    starts = {what: text.find(value) for what, value in known.items()}
    starts |= {
        what: found.start() for what, form in _FORMS.items() if (found := re.search(form, text))
    }
    for what, start in starts.items():
        if start >= 0:
            return f"{what}, on line {text.count(chr(10), 0, start) + 1}"
    return None
