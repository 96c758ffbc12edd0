"""The items of a run's transcript."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Struct

from pilotd_protocol.base import OpenEnum, Seq, doc


class ItemKind(OpenEnum):
    """`output` is what a command or check printed. `revision` is a structured answer."""

    MESSAGE = "message"
    THOUGHT = "thought"
    TOOL_CALL = "tool_call"
    OUTPUT = "output"
    PERMISSION = "permission"
    STATUS = "status"
    REVISION = "revision"


class Role(OpenEnum):
    """Whose side a message is on. The daemon's prompts are `user`, and have `from_daemon`."""

    USER = "user"
    ASSISTANT = "assistant"


class ToolKind(OpenEnum):
    """What a tool does, as the agent states it. `network` is for a contained run's connection."""

    READ = "read"
    SEARCH = "search"
    THINK = "think"
    EDIT = "edit"
    DELETE = "delete"
    MOVE = "move"
    EXECUTE = "execute"
    FETCH = "fetch"
    OTHER = "other"
    NETWORK = "network"


class Diff(Struct, frozen=True):
    """A change to one file. The texts may be the whole file or the part that changes."""

    path: str
    old_text: str | None
    new_text: str


class Item(Struct, kw_only=True, omit_defaults=True):
    """One entry of a transcript. Fields that its kind does not use are left out."""

    id: str
    seq: Seq
    run_id: str
    kind: ItemKind
    created_at: datetime
    text: Annotated[str, doc("What to show. `item.delta` appends to it.")]
    role: Role | None = None
    from_daemon: Annotated[bool, doc("The daemon wrote this prompt, and no person.")] = False
    status: Annotated[
        str | None,
        doc(
            "Of a tool call: `pending`, `in_progress`, `completed`, `failed` or `unfinished`. "
            "Of a revision: `valid` or `invalid`. Of a message that never reached the agent: "
            "`unsent`. Otherwise the run's or the permission's, or `warning`."
        ),
    ] = None
    continues: Annotated[str | None, doc("The item whose text grew too long to hold this.")] = None
    parent_id: Annotated[str | None, doc("The tool call that printed this output.")] = None
    name: Annotated[str | None, doc("The tool's name.")] = None
    tool_kind: ToolKind | None = None
    input: Annotated[Any, doc("The tool's arguments.")] = None
    input_summary: str | None = None
    paths: list[str] | None = None
    diffs: list[Diff] | None = None
    result: Annotated[str | None, doc("What the tool returned.")] = None
    files: Annotated[list[str] | None, doc("Files that a message points to.")] = None
    images: Annotated[list[str] | None, doc("What the agent sent, for `run.read_file`.")] = None
    permission_id: Annotated[
        str | None, doc("Of a permission, and of a tool call that was refused.")
    ] = None
    rule: Annotated[str | None, doc("The rule or grant that settled a permission unasked.")] = None
    errors: Annotated[list[str] | None, doc("Why a revision is invalid.")] = None
