"""Reading and writing SKILL.md. Pure."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from pilotd_protocol.decoding import BadInput, decode_json

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
_MAX_FRONT_CHARS = 32 * 1024
_MAX_ALIASES = 8
_MAX_NESTING = 20
_STANDARD_KEYS = ("name", "description", "license", "compatibility", "allowed-tools", "metadata")
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY_LINE = re.compile(r"([\w-]+)[ \t]*:\s*(.*)")
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t].*)*)", re.IGNORECASE | re.MULTILINE)
_STATUS, _RUN = "pilotd-status", "pilotd-run"


@dataclass
class Document:
    front: dict[str, Any]
    body: str
    warnings: list[str] = field(default_factory=list)

    @property
    def description(self) -> str:
        return str(self.front["description"])

    @property
    def verified(self) -> bool:
        return str(self.metadata.get(_STATUS, "")).strip().lower() != "unverified"

    @property
    def run_id(self) -> str | None:
        return str(self.metadata.get(_RUN, "")) or None

    def mark(self, *, verified: bool, run_id: str | None = None) -> None:
        metadata = {key: value for key, value in self.metadata.items() if key != _STATUS}
        metadata |= {_RUN: run_id} if run_id else {}
        self.front["metadata"] = metadata if verified else metadata | {_STATUS: "unverified"}

    def render(self) -> str:
        """The file's text. The reference validator allows only standard keys, and no `---`."""
        if not 0 < len(self.description.strip()) <= MAX_DESCRIPTION_CHARS:
            raise BadInput(f"description: write 1 to {MAX_DESCRIPTION_CHARS} characters.")
        others = {key: value for key, value in self.front.items() if key not in _STANDARD_KEYS}
        front = {**self.front, "metadata": others | self.metadata}
        lines = []
        for key in filter(front.get, _STANDARD_KEYS):
            if key == "metadata":
                lines += [
                    "metadata:",
                    *(f"  {_scalar(k)}: {_scalar(v)}" for k, v in front[key].items()),
                ]
            else:
                lines.append(f"{key}: {_scalar(front[key])}")
        return "\n".join(["---", *lines, "---", "", self.body.strip("\n"), ""])

    @property
    def metadata(self) -> dict[str, Any]:
        metadata = self.front.get("metadata")
        return metadata if isinstance(metadata, dict) else {}


def name_problem(name: str) -> str | None:
    words = re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name)
    normal = name == unicodedata.normalize("NFKC", name).lower()
    if words and normal and len(name) <= MAX_NAME_CHARS:
        return None
    return (
        f'"{name[:100]}" is not a skill name. Use up to {MAX_NAME_CHARS} lowercase letters and '
        'digits, with single hyphens between words, such as "run-the-tests".'
    )


def parse(text: str, name: str | None) -> Document:
    """Read a SKILL.md. `name` is its folder's, and replaces the one inside. Raises BadInput."""
    if not text.lstrip().startswith("---"):
        raise BadInput("it does not start with front matter between two lines of ---.")
    found = _FRONT.match(text)
    if found is None or len(found[1]) > _MAX_FRONT_CHARS:
        raise BadInput("its front matter is not closed by a line of ---, or is far too long.")
    warnings: list[str] = []
    front = {key.strip().lower(): value for key, value in _front(found[1], warnings).items()}
    # A mark that has lost its indent still counts, as it would once the file is saved again.
    if stray := {key: front.pop(key) for key in (_STATUS, _RUN) if key in front}:
        front["metadata"] = stray | Document(front, "").metadata
    description = front.get("description")
    if not isinstance(description, str) or description.strip() in ("", "~", "null"):
        raise BadInput("its front matter has no description.")
    front["description"] = description.strip()
    if len(front["description"]) > MAX_DESCRIPTION_CHARS:
        warnings.append(f"The description is over {MAX_DESCRIPTION_CHARS} characters.")
    if name is not None and front.get("name") != name:
        warnings.append(f'Its name should be that of its folder, "{name}".')
        front["name"] = name
    return Document(front, text[found.end() :].strip("\n"), warnings)


def confirmed(text: str, name: str) -> str:
    """The text without its `unverified` mark. If the mark has its own line, only that goes."""
    parsed = parse(text, name)
    if parsed.verified:
        return text
    shorter = re.sub(rf"^[ \t]+\"?{_STATUS}\"?:.*\n", "", text, count=1, flags=re.MULTILINE)
    if parse(shorter, name).verified:
        return shorter
    parsed.mark(verified=True)
    return parsed.render()


def _front(source: str, warnings: list[str]) -> dict[str, Any]:
    import yaml

    try:
        _require_modest(source)
        # Every value stays text: `no` and `1.10` mean what they say.
        # YAML leaves the halves of an escaped surrogate pair apart, and JSON joins them.
        front = decode_json(json.dumps(yaml.load(source, yaml.BaseLoader)))
    except BadInput:
        raise
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        front = None
    # A plain value ends at " #", `!x` is a tag and `[...]` a list, which prose does not mean.
    found = _DESCRIPTION.search(source)
    value = found[1].strip() if found else ""
    cut = value.startswith("!") and not value.startswith("!!")
    cut |= not value.startswith(tuple("\"'|>&*#")) and bool(re.search(r"\s#\S", value))
    if isinstance(front, dict) and not cut and isinstance(front.get("description", ""), str):
        return front
    warnings.append("Its front matter was read line by line. Put the description in quotes.")
    return _line_by_line(source)


def _require_modest(source: str) -> None:
    """Aliases of aliases can fill the memory, and each token costs time for each open bracket."""
    import yaml

    too_deep = BadInput(f"its front matter is nested more than {_MAX_NESTING} deep.")
    # The parser reads a thousand characters ahead, which is already slow with so many.
    if re.search(rf"(?:[\[{{]\s*){{{_MAX_NESTING + 1}}}", source):
        raise too_deep
    aliases = nesting = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        aliases += isinstance(event, yaml.AliasEvent)
        nesting += isinstance(event, yaml.CollectionStartEvent)
        nesting -= isinstance(event, yaml.CollectionEndEvent)
        if aliases > _MAX_ALIASES:
            raise BadInput("its front matter has too many aliases.")
        if nesting > _MAX_NESTING:
            raise too_deep


def _line_by_line(source: str) -> dict[str, Any]:
    blocks: dict[str, list[str]] = {}
    current: list[str] = []
    for line in source.replace("\u00a0", " ").split("\n"):
        if entry := _KEY_LINE.fullmatch(line):
            current = blocks[entry[1]] = [entry[2].strip()]
        elif line.strip() and not line.startswith("#"):
            current.append(line.strip())
    front: dict[str, Any] = {}
    for key, (first, *rest) in blocks.items():
        if key == "metadata":
            inline = (pair.strip() for pair in first.strip("{}").split(","))
            pairs = filter(None, map(_KEY_LINE.fullmatch, [*inline, *rest]))
            front[key] = {pair[1]: _unquoted(pair[2]) for pair in pairs}
        else:
            lines = rest if re.fullmatch(r"[|>][+-]?|", first) else [first, *rest]
            front[key] = _unquoted(" ".join(lines))
    return front


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _scalar(value: Any) -> str:
    import yaml

    words = isinstance(value, list) and all(isinstance(item, str) for item in value)
    text = " ".join(value) if words else value
    if not isinstance(text, str):
        text = json.dumps(value, ensure_ascii=False)
    if re.fullmatch(r"[a-z][a-z0-9_]*(-[a-z0-9]+)*", text) and yaml.safe_load(text) == text:
        return text
    quoted: str = yaml.dump(text, default_style='"', allow_unicode=True, width=1 << 30)
    return quoted.strip().replace("--", r"-\x2d") if "---" in text else quoted.strip()
