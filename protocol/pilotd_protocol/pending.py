"""What a run or plan needs from a person."""

from typing import Annotated

from msgspec import Struct

from pilotd_protocol.base import OpenEnum, doc


class PendingKind(OpenEnum):
    """`approval`: call `plan.approve`. `failure`: `plan.resolve`. `permission`: decide it."""

    APPROVAL = "approval"
    FAILURE = "failure"
    PERMISSION = "permission"


class Pending(Struct, kw_only=True, frozen=True):
    """One thing that waits for a person."""

    id: Annotated[str, doc("Never reused. For a permission, the permission's id.")]
    kind: PendingKind
    message: str
    run_id: str | None = None
    plan_id: str | None = None
    step_id: str | None = None
    permission_id: str | None = None
    revision: Annotated[int | None, doc("The revision to approve.")] = None
