"""The client of the daemon's agent socket."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar
from uuid import UUID, uuid4

from ._errors import Denied, Stopped
from ._home import Home
from ._session import Action, Session
from ._types import (
    Approval,
    ApprovalRequest,
    BatchGrant,
    Outcome,
    StrPath,
    UndoResult,
    from_wire,
    to_wire,
)

T = TypeVar("T")


def _params(request: ApprovalRequest) -> dict[str, Any]:
    """A copy with an id, which stays the same however often it has to be sent."""
    params = {"request_id": uuid4(), **to_wire(request), "args": dict(request.args)}
    return copy.deepcopy(params)


class ApprovalBroker:
    """Asks the daemon, and starts one if none runs. It connects on first use.

    `home` and `socket` stand in for `MYCLAW_HOME` and `MYCLAW_SOCKET`. With a socket, no daemon is
    started. Any number of tasks, in any number of event loops, can share a broker.
    """

    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        home: StrPath | None = None,
        program: StrPath = "myclaw",
    ) -> None:
        self._home = Home(home, socket, program)
        self._sessions: dict[asyncio.AbstractEventLoop, Session] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _session(self) -> Session:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for ended in filter(lambda other: other.is_closed(), list(self._sessions)):
                self._sessions.pop(ended, None)
            self._sessions[loop] = Session(self._home)
        return self._sessions[loop]

    async def close(self) -> None:
        """Withdraws what this event loop has pending, and ends its connection."""
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

    async def request(self, req: ApprovalRequest) -> Approval:
        """Waits for the verdict, through any restart of the daemon. Cancelling withdraws."""
        return from_wire(Approval, await self._session().request(_params(req)))

    async def finish(self, request_id: UUID, outcome: Outcome = "ok") -> None:
        """Reports that a granted action has ended, so that undo knows its files' state after."""
        params = {"request_id": request_id, "outcome": outcome}
        await self._session().repeat(lambda link: link.send("finish", params))

    async def active_batches(self, sender: str) -> list[BatchGrant]:
        """The sender's open batches."""
        params = {"sender": sender}
        batches = await self._session().repeat(lambda link: link.send("active_batches", params))
        return [from_wire(BatchGrant, batch) for batch in batches]

    async def revoke_batch(self, sender: str, batch_id: UUID | str) -> BatchGrant:
        """Ends one of the sender's batches, named by any unique start of its id."""
        link = await self._session().link()
        params = {"sender": sender, "batch_id": batch_id}
        return from_wire(BatchGrant, await link.send("revoke_batch", params))

    async def undo(self, sender: str, trace_id: UUID | str | None = None) -> UndoResult:
        """Stops and reverses a trace, by default the sender's latest."""
        # It is sent only once: a second call could mean an earlier trace.
        link = await self._session().link()
        params = {"sender": sender, "trace_id": trace_id}
        return from_wire(UndoResult, await link.send("undo", params))

    async def run(
        self,
        req: ApprovalRequest,
        work: Callable[[], Awaitable[T]],
        *,
        stop: Callable[[], Awaitable[object]] | None = None,
        reverse: Callable[[T | None], Awaitable[object]] | None = None,
    ) -> T:
        """Asks, runs `work` if it is granted, and reports its end. Raises `Denied` otherwise.

        An undo calls `stop` while the work runs, or else cancels it, and this raises `Stopped`.
        Afterwards an undo calls `reverse` with the result, or with None if there was none.
        """
        session, params = self._session(), _params(req)
        params["executor_reverses"] = reverse is not None
        request_id = str(params["request_id"])
        result: T | None = None
        action = Action(asyncio.Event(), (lambda: reverse(result)) if reverse else None)
        # The word to stop can come right behind the grant.
        if session.actions.setdefault(request_id, action) is not action:
            raise ValueError(f"request {request_id} has run already: use a new id")
        try:
            approval = from_wire(Approval, await session.request(params))
            if not approval:
                raise Denied(approval)
        except BaseException:
            del session.actions[request_id]
            raise
        if action.stop.is_set():
            await session.end(request_id, "stopped", reversed=True, message="it never started")
            raise Stopped(f"{req.tool_name} was undone before it started")

        outcome: Outcome = "failed"
        staying = session.spawn(session.stay_executor(params))
        try:
            result = await _until_stopped(work, stop, action.stop)
            if action.stop.is_set() and stop:
                raise Stopped(f"{req.tool_name} was stopped by an undo")
            outcome = "ok"
            return result
        except (Stopped, asyncio.CancelledError):
            outcome = "stopped"
            raise
        finally:
            staying.cancel()
            await session.end(request_id, outcome)


async def _until_stopped(
    work: Callable[[], Awaitable[T]],
    stop: Callable[[], Awaitable[object]] | None,
    told: asyncio.Event,
) -> T:
    """Runs `work` in the caller's own task, so that it keeps its context and its timeouts."""
    try:
        async with asyncio.timeout(None) as limit:

            async def heed() -> None:
                await told.wait()
                if stop:
                    await asyncio.shield(stop())
                else:
                    limit.reschedule(0)

            heeding = asyncio.create_task(heed())
            try:
                return await work()
            finally:
                heeding.cancel()
    except TimeoutError:
        if limit.expired():
            raise Stopped("the action was stopped by an undo") from None
        raise
