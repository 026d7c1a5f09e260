"""Why an action did not run, or did not run to its end."""

from ._types import Approval


class MyclawError(Exception):
    """The base of this package's errors."""


class Unavailable(MyclawError):
    """The daemon cannot be reached or started."""


class DaemonError(MyclawError):
    """The daemon turned a call down. `kind` says why, such as `conflict` or `limit`."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class Denied(MyclawError):
    """The verdict was not a grant. The message is meant for the model to read."""

    def __init__(self, approval: Approval) -> None:
        super().__init__(approval)
        self.approval = approval

    def __str__(self) -> str:
        ways = {"explicit": f"denied by {self.approval.granter}", "timeout_deny": "timed out"}
        way = ways.get(self.approval.via, "refused")
        return ": ".join(filter(None, [f"Not run: {way}", self.approval.reason]))


class Stopped(MyclawError):
    """An undo ended the action while it ran."""
