"""Skills on disk, for tests."""

import json

OUTPUT = {
    "type": "object",
    "properties": {
        "summary": {"type": "string"},
        "report": {"type": "string", "x-type": "artifact", "x-role": "report"},
    },
    "required": ["summary"],
}
INPUT = {
    "type": "object",
    "properties": {
        "source": {"type": "string", "extensions": [".txt"]},
        "topic": {"type": "string", "x-input-source": "inline"},
    },
}
PARAMETER = {"type": "object", "properties": {"words": {"type": "integer"}}}


def write_skill(parent, name, body="Do it.", description="What it is for", **manifest):
    """With any `manifest` keys, it is a Skill-Runner package."""
    folder = parent / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(
        f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    )
    if manifest:
        (folder / "assets").mkdir()
        schemas = {"input": INPUT, "parameter": PARAMETER, "output": OUTPUT}
        files = {f"{which}.schema.json": schema for which, schema in schemas.items()}
        for file, content in (files | {"runner.json": {"id": name, **manifest}}).items():
            (folder / "assets" / file).write_text(json.dumps(content))
    return folder


def install(daemon, source, modes=("auto",), **manifest):
    """Put a package whose agent runs `source` in the library. Returns its name."""
    script = daemon.script(source)
    name = script.rpartition("/")[2].removesuffix(".py")
    manifest = {"execution_modes": modes, **manifest} if modes else {}
    daemon.client.skill.import_(path=write_skill(daemon.root / "made", name, script, **manifest))
    return name
