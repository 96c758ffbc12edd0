"""Tools that a client lends to runs."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from pilotd_protocol.base import Params, Workspace, doc

Word = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,23}$")]


class ToolRef(Params, kw_only=True):
    host: Annotated[Word, doc("The application's name.")]
    name: Word
    workspace: Annotated[Workspace | None, doc("Only runs for this folder get it.")] = None


class ToolRegister(ToolRef, kw_only=True):
    description: Annotated[
        str, doc("Tells an agent when to use it.", min_length=1, max_length=4000)
    ]
    input_schema: Annotated[
        dict[str, Any] | None, doc("A JSON Schema for an object. Default: no arguments.")
    ] = None
    writes: Annotated[bool, doc("Whether it changes anything, and so needs permission.")] = True
    timeout: Annotated[float, doc("Seconds that a call may take.", gt=0, le=3600)] = 60


class LentTool(Struct, kw_only=True):
    """An operation of a client's, on offer for as long as that client is connected."""

    id: Annotated[str, doc("`HOST_NAME`: what agents and rules call it.")]
    host: str
    name: str
    workspace: str | None
    description: str
    input_schema: dict[str, Any]
    writes: bool
    timeout: float
    principal: Annotated[str, doc("Whose token lent it.")]


class ToolCall(Struct, kw_only=True):
    """What the daemon asks of a lender. The arguments fit the tool's schema."""

    host: str
    name: str
    workspace: Annotated[str | None, doc("As it was registered.")]
    arguments: dict[str, Any]
    run_id: str
    permission_id: Annotated[str | None, doc("The request that allowed a write.")]


class ToolResult(Struct, kw_only=True):
    """A lender's answer. A JSON-RPC error's message reaches the agent too."""

    text: str
