"""What agents are told about skills. Pure."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from pilotd.skills.document import MAX_DESCRIPTION_CHARS
from pilotd.skills.package import Package
from pilotd.skills.schema_parts import parts_of, properties_of
from pilotd_protocol import Skill

MAX_LEARNED_OFFERED = 40


def choose(learned: Sequence[Skill], prompt: str) -> tuple[list[Skill], list[Skill]]:
    """Split verified skills into those to offer and the rest.

    Those that share most words with the prompt come first, and then the newest.
    """
    wanted = _words(prompt[:20_000])
    ranked = sorted(
        (skill for skill in learned if skill.verified),
        key=lambda skill: (
            len(wanted & _words(f"{skill.name} {skill.description}")),
            skill.modified_at,
        ),
        reverse=True,
    )
    return ranked[:MAX_LEARNED_OFFERED], ranked[MAX_LEARNED_OFFERED:]


def listing(learned: Sequence[Skill], library: Sequence[Skill]) -> str:
    parts = [
        "Skills are on offer. To read one, call the load_skill tool of the pilotd MCP server with "
        "its name. A skill is a record of what once worked: confirm it again before you rely on "
        "it. It grants no permission and no tool."
    ]
    for heading, skills in (("Learned in this project:", learned), ("From the library:", library)):
        lines = [
            f"- {s.name}: {' '.join(s.description.split())[:MAX_DESCRIPTION_CHARS]}" for s in skills
        ]
        parts += ["\n".join([heading, *lines])] if lines else []
    return "\n".join(parts)


def task(package: Package, values: Mapping[str, Any], engine: str | None, workspace: str) -> str:
    """The prompt that runs a skill. `values` has the run's `input` and `parameter`."""
    entry, manifest = package.entry, package.manifest
    schema = package.schemas.get("parameter", {})
    described = parts_of([schema], schema, values["parameter"], certain=False)
    declared = {name for part in described for name in properties_of(part)}
    parameters = {k: v for k, v in values["parameter"].items() if manifest is None or k in declared}
    names = {
        "input": values["input"],
        "parameter": parameters,
        "skill": {"id": entry.skill.name},
        "skill_id": entry.skill.name,
        "run_dir": workspace,
        "engine_id": engine,
        "engine_workspace_dir": workspace,
        "engine_skills_dir": str(entry.folder.parent),
    }
    templates = manifest.entrypoint.prompts if manifest else {}
    template = templates.get(engine or "") or templates.get("common")
    parts = [
        f'Carry out the skill "{entry.skill.name}". Its other files, which you may read and run, '
        f"are in {entry.folder}. The working folder is {workspace}.",
        f"<skill>\n{entry.document.body}\n</skill>",
    ]
    if template:
        parts.append(re.sub(r"\{\{\s*([\w.-]+)\s*\}\}", lambda m: _lookup(names, m[1]), template))
    for heading, given in (("Input", values["input"]), ("Parameters", parameters)):
        lines = [f"- {name}: {_shown(value)}" for name, value in given.items()]
        parts += ["\n".join([f"{heading}:", *lines])] if lines and not template else []
    return "\n\n".join(parts)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{4,}", text.lower()))


def _lookup(names: Any, path: str) -> str:
    for key in path.split("."):
        names = names.get(key) if isinstance(names, dict) else None
    return "" if names is None else _shown(names)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
