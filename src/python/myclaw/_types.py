"""What goes to the daemon, and what comes back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from uuid import UUID

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Channel = Literal["cli", "telegram", "voice"]
Reversibility = Literal["reversible", "reversible_with_cost", "irreversible"]
Risk = Literal["medium", "high"]
Via = Literal["explicit", "batch", "timeout_deny", "never_list", "withdrawn"]
UndoStatus = Literal["undone", "partial", "irreversible", "already_completed"]
Outcome = Literal["ok", "failed", "stopped"]

StrPath = str | os.PathLike[str]
Record = TypeVar("Record", bound="DataclassInstance")


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """An action that needs consent. Ids and times that are left out are filled in."""

    sender: str
    tool_name: str
    effect_class: str
    summary: str
    channel: Channel = "cli"
    args: Mapping[str, Any] = field(default_factory=dict)
    reversibility: Reversibility = "irreversible"
    risk: Risk = "medium"
    request_id: UUID | None = None
    trace_id: UUID | None = None
    requested_at: datetime | None = None
    timeout_at: datetime | None = None
    cwd: StrPath | None = None
    targets: Sequence[StrPath] = ()
    deletes: Sequence[StrPath] = ()
    extra_classes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A verdict. It is true only if the action may run."""

    request_id: UUID
    granted: bool
    granter: str | None
    granted_at: datetime
    via: Via
    batch_window_expires_at: datetime | None = None
    reason: str | None = None
    trace_id: UUID | None = None

    def __bool__(self) -> bool:
        return self.granted is True


@dataclass(frozen=True, kw_only=True)
class BatchGrant:
    """A window in which a sender's requests of one class are granted unseen."""

    batch_id: UUID
    sender: str
    effect_class: str
    created_at: datetime
    expires_at: datetime
    approval_counter: int
    source_request_id: UUID
    kind: str = "batch"


@dataclass(frozen=True, kw_only=True)
class UndoResult:
    """What came of an undo. `trace_id` is None if the sender has no trace at all."""

    trace_id: UUID | None
    status: UndoStatus
    message: str


def to_wire(request: ApprovalRequest) -> dict[str, Any]:
    """The parameters of `request`. Relative paths start where this process is."""
    params = {each.name: getattr(request, each.name) for each in fields(request)}
    cwd = os.fspath(request.cwd or "")
    params["cwd"] = cwd if cwd.startswith(("/", "~")) else os.path.abspath(cwd)
    return {name: value for name, value in params.items() if value is not None}


def to_json(value: object) -> object:
    """The JSON form of what `json` does not know. A time with no zone is local time."""
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.astimezone()).isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON: convert it first")


def from_wire(kind: type[Record], data: Mapping[str, Any]) -> Record:
    """Reads a result. Fields that a later daemon adds are left out."""
    readers: dict[str, Callable[[str], object]] = {"_id": UUID, "_at": datetime.fromisoformat}
    values = {each.name: data.get(each.name) for each in fields(kind)}
    for name, value in values.items():
        if value is not None and name[-3:] in readers:
            values[name] = readers[name[-3:]](value)
    return kind(**values)
