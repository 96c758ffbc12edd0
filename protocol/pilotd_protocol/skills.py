"""Skills: the library's, and those learned in a project."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Struct

from pilotd_protocol.base import PageParams, Params, Seq, Workspace, doc

Scope = Annotated[
    Literal["library", "learned"] | None,
    doc("Default: the workspace's skill if there is one of that name, else the library's."),
]


Source = Annotated[
    Literal["library", "learned", "server"] | None,
    doc("Default: the first that has the skill, of workspace, library and Skill-Runner server."),
]
Server = Annotated[str | None, doc("Whose Skill-Runner to ask. Default: the default profile's.")]


class Skill(Struct, kw_only=True):
    """A folder with a SKILL.md, in the Agent Skills format."""

    id: Annotated[str, doc("Its name.")]
    name: str
    description: str
    scope: Annotated[str, doc("`library`, `learned` or `server`.")]
    path: Annotated[str, doc("Of its SKILL.md.")]
    warnings: list[str]
    verified: Annotated[bool, doc("If not, it is not offered to agents.")]
    run_id: Annotated[str | None, doc("The run that saved it.")]
    version: Annotated[str, doc("Changes with its SKILL.md.")]
    modified_at: Annotated[datetime | None, doc("Null on a server.")]
    body: Annotated[str | None, doc("This and the rest are null in a list.")] = None
    text: Annotated[str | None, doc("The whole SKILL.md.")] = None
    digest: Annotated[str | None, doc("Changes with any of its files.")] = None
    modes: Annotated[list[str] | None, doc("A package's: `auto`, `interactive`.")] = None
    schemas: Annotated[dict[str, Any] | None, doc("`input`, `parameter`, `output`.")] = None
    dependencies: list[str] | None = None


class SkillProblem(Struct, frozen=True):
    """A skill that cannot be used."""

    path: str
    reason: str


class SkillPage(Struct, kw_only=True):
    """Skills, and what could not be read as one."""

    items: list[Skill]
    problems: list[SkillProblem]
    next_cursor: str | None = None
    seq: Seq = 0


class Artifact(Struct, frozen=True):
    """A file that a skill's result names. `run.read_file` reads it."""

    path: str
    role: str
    size: int


class SkillList(PageParams, kw_only=True):
    workspace: Annotated[Workspace | None, doc("Adds this project's learned skills.")] = None
    scope: Annotated[
        Literal["library", "learned", "server"] | None, doc("Default: library and learned.")
    ] = None
    profile: Server = None


class SkillGet(Params, kw_only=True):
    name: str
    workspace: Workspace | None = None
    scope: Source = None
    profile: Server = None


class SkillRef(Params, kw_only=True):
    name: str
    workspace: Workspace | None = None
    scope: Scope = None


class SkillSave(SkillRef, kw_only=True):
    version: Annotated[str | None, doc("The version that you saw. Null for a new skill.")] = None
    description: str | None = None
    body: str | None = None
    text: Annotated[str | None, doc("The whole file, in place of description and body.")] = None
    verified: Annotated[bool | None, doc("True confirms an unverified skill.")] = None


class SkillImport(Params, kw_only=True):
    path: Annotated[str, doc("A skill's folder, a folder of them, or a zip of either.")]
    replace: Annotated[bool, doc("Replace library skills of the same names.")] = False
