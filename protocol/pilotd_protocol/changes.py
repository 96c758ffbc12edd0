"""A plan's private copy, and the changes made in it."""

from typing import Annotated, Literal

from msgspec import Struct

from pilotd_protocol.base import Cursor, KeyedParams, OpenEnum, Params, doc
from pilotd_protocol.files import PieceLength


class Changes(OpenEnum):
    """`pending` changes are in the copy alone. A follow-up or later chat took `continued` ones."""

    NONE = "none"
    PENDING = "pending"
    APPLIED = "applied"
    DISCARDED = "discarded"
    CONTINUED = "continued"


class Copy(Struct, kw_only=True):
    """Where a plan or a chat works. A plan's is made when it is first approved."""

    folder: Annotated[str, doc("The copy of the workspace. It goes once it holds nothing new.")]
    repository: Annotated[str | None, doc("The top of the user's repository, if there is one.")]
    prefix: Annotated[str, doc("The workspace's path in the repository.")]
    commit: Annotated[str | None, doc("The repository's HEAD when it was made or refreshed.")]
    base: Annotated[str, doc("The snapshot that the diff starts from.")]
    applied: Annotated[str | None, doc("The id of the snapshot that was applied.")] = None
    branch: Annotated[str | None, doc("The branch that it was applied as.")] = None
    applied_by: Annotated[str | None, doc("The follow-up whose apply covered these changes.")] = (
        None
    )
    inherited: Annotated[
        str | None, doc("The snapshot of the unapplied work that it took from its parent.")
    ] = None
    at_project_path: Annotated[
        bool, doc("Whether sandboxed runs see it at the path of the user's folder.")
    ] = False
    kept: Annotated[
        bool, doc("It holds commits or files that no diff shows, so it stays until discarded.")
    ] = False


class Checkpoint(Struct, frozen=True):
    """The snapshots on either side of a step's latest attempt. Equal if it changed nothing."""

    before: str
    after: str
    base: Annotated[str | None, doc("The copy's `base` at the time.")] = None


class ChangedFile(Struct, kw_only=True, frozen=True):
    """One file of a diff."""

    path: Annotated[str, doc("Relative to the workspace.")]
    status: Annotated[str, doc("`added`, `modified` or `deleted`.")]
    additions: Annotated[int | None, doc("Lines. Null for a binary file.")]
    deletions: int | None


class CopyDiff(Struct, kw_only=True):
    """What the diffs of plans and chats share."""

    files: Annotated[list[ChangedFile], doc("The first 5,000.")] = []
    total_files: int = 0
    patch: Annotated[str, doc("A piece of the unified diff. Binary files are only named.")] = ""
    next_offset: Annotated[int | None, doc("Where the next piece starts. Null at the end.")] = None
    snapshot: Annotated[
        str | None, doc("The state that it shows. Pass it for the next piece, and to apply.")
    ] = None
    warnings: Annotated[
        list[str], doc("What to know before applying. They come with the first piece.")
    ] = []


class PlanDiff(CopyDiff, kw_only=True):
    """What a plan, or one step, has changed."""

    plan_id: str
    step_id: str | None


class RunDiff(CopyDiff, kw_only=True):
    """What a chat has changed in its copy."""

    run_id: str


class PlanDiffRequest(Params, kw_only=True):
    plan_id: str
    step_id: Annotated[str | None, doc("Default: the whole plan, as it stands now.")] = None
    offset: Cursor = 0
    snapshot: Annotated[str | None, doc("The `snapshot` of an earlier piece.")] = None


class PlanReadFile(Params, kw_only=True):
    plan_id: str
    path: Annotated[str, doc("One of the diff's files.")]
    side: Annotated[Literal["before", "after"], doc("Which side of the diff.")] = "after"
    step_id: Annotated[str | None, doc("Default: the whole plan.")] = None
    snapshot: Annotated[str | None, doc("That of the diff. Default: the copy as it is now.")] = None
    offset: Cursor = 0
    length: PieceLength = 128 * 1024


class RunDiffRequest(Params, kw_only=True):
    run_id: str
    offset: Cursor = 0
    snapshot: Annotated[str | None, doc("The `snapshot` of an earlier piece.")] = None


class _Apply(KeyedParams, kw_only=True):
    branch: Annotated[str | None, doc("Make this new branch, and leave the folder alone.")] = None
    snapshot: Annotated[
        str | None, doc("That of the diff that was shown. If the copy differs, this is refused.")
    ] = None


class PlanApply(_Apply, kw_only=True):
    plan_id: str


class RunApply(_Apply, kw_only=True):
    run_id: str
