"""What the wire types are built from."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")


def doc(description: str, **constraints: Any) -> Meta:
    """Describe a field, for the OpenRPC document and the API reference."""
    return Meta(description=description, **constraints)


def now() -> datetime:
    return datetime.now(UTC)


class OpenEnum(StrEnum):
    """A set that later daemons may add to: an unknown value decodes, and is not `known`."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_, member._value_ = "unknown", value
        return member

    @property
    def known(self) -> bool:
        return self._name_ in type(self).__members__


Seq = Annotated[int, doc("The position in the event log that this is current to.")]
Cursor = Annotated[int, Meta(ge=0, le=2**53)]
Workspace = Annotated[str, doc("Absolute path of the folder to work in.", min_length=1)]
Query = Annotated[
    Annotated[str, Meta(max_length=1000)] | None,
    doc('Words that must all occur. "Two words" is a phrase, and word* a start.'),
]
Since = Annotated[
    Annotated[datetime, Meta(tz=True)] | None, doc("Only what was created at or after this time.")
]
Contained = Annotated[
    Literal["contained"] | None,
    doc("Its agents work unasked, inside their sandbox. This needs the scope `approve`."),
]
Files = Annotated[list[str], doc("Absolute paths of files to point the agent to.", max_length=100)]
IdempotencyKey = Annotated[
    Annotated[str, Meta(min_length=1, max_length=200)] | None,
    doc("A repeat with this key changes nothing and returns the object as it now stands."),
]


class Params(Struct, kw_only=True, forbid_unknown_fields=True):
    """Named parameters. Unknown ones are refused."""


class KeyedParams(Params, kw_only=True):
    idempotency_key: IdempotencyKey = None


class PageParams(Params, kw_only=True):
    cursor: Annotated[str | None, doc("The `next_cursor` of the page before.")] = None
    limit: Annotated[
        int, doc("Most items to return. Large items make a page shorter.", ge=1, le=10_000)
    ] = 100


class SearchParams(PageParams, kw_only=True):
    query: Query = None
    workspace: Annotated[Workspace | None, doc("Only the work for this folder.")] = None
    since: Since = None


class WaitParams(Params, kw_only=True):
    timeout: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        doc("Seconds until the object is returned as it stands. Default: the connection's life."),
    ] = None
    until: Annotated[
        Literal["attention", "final"], doc("`attention` means final, or something is pending.")
    ] = "attention"


class Page(Struct, Generic[T], kw_only=True):
    """One page of a list."""

    items: list[T]
    next_cursor: Annotated[str | None, doc("Null on the last page.")]
    seq: Seq


class Empty(Struct):
    """A reply with nothing to add."""
