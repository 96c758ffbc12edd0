"""Leaving a completed plan's work on a branch, and passing that on."""

from typing import Annotated

from msgspec import Struct

from pilotd_protocol.base import KeyedParams, OpenEnum, doc
from pilotd_protocol.errors import Failure


class Deliver(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """What to do with a plan's changes when it completes."""

    branch: Annotated[str, doc("A new branch. `{date}` and `{plan}` are filled in.")] = (
        "pilotd/{plan}"
    )
    to: Annotated[
        str | None, doc("One of the config's `deliveries`. Without it, the branch stays local.")
    ] = None


class DeliveryState(OpenEnum):
    """`pending` is under way. `empty` means that the plan changed nothing."""

    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
    EMPTY = "empty"


class Delivery(Struct, kw_only=True):
    """How far a delivery has come."""

    branch: str
    to: str | None = None
    state: DeliveryState = DeliveryState.PENDING
    address: Annotated[
        str | None, doc("The last URL that the command printed, or else the remote's address.")
    ] = None
    snapshot: Annotated[str | None, doc("The state of the copy that is delivered.")] = None
    commit: Annotated[str | None, doc("The branch's last commit.")] = None
    follows: Annotated[
        list[str], doc("The commits at which earlier deliveries left this branch, oldest first.")
    ] = []
    command_started: bool = False
    error: Failure | None = None


class PlanDeliver(KeyedParams, kw_only=True):
    plan_id: str
    branch: Annotated[str | None, doc("Default: that of the last try, or of `deliver`.")] = None
    to: Annotated[str | None, doc("Likewise. Empty text keeps the branch local.")] = None
    snapshot: Annotated[
        str | None, doc("That of the diff that was shown. If the copy differs, this is refused.")
    ] = None
