"""Ask a person, through the myclaw daemon, before a tool acts."""

from ._broker import ApprovalBroker
from ._errors import DaemonError, Denied, MyclawError, Stopped, Unavailable
from ._gate import gate, trace
from ._types import (
    Approval,
    ApprovalRequest,
    BatchGrant,
    Channel,
    Outcome,
    Reversibility,
    Risk,
    UndoResult,
    UndoStatus,
    Via,
)

__all__ = [
    "Approval",
    "ApprovalBroker",
    "ApprovalRequest",
    "BatchGrant",
    "Channel",
    "DaemonError",
    "Denied",
    "MyclawError",
    "Outcome",
    "Reversibility",
    "Risk",
    "Stopped",
    "Unavailable",
    "UndoResult",
    "UndoStatus",
    "Via",
    "gate",
    "trace",
]
