"""A broker's side of one event loop: its connection through restarts, and its actions."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import MyclawError, Unavailable
from ._home import RETRY_INTERVAL, Home
from ._link import Link, Lost
from ._types import Outcome

# A request that is there each time the daemon dies may be what kills it.
RECONNECTS_MAX = 50
# How many ended actions are kept so that they can be reversed.
REVERSIBLE_MAX = 1000


@dataclass
class Action:
    """A request that this process carries out, and so is told to stop or reverse."""

    stop: asyncio.Event
    reverse: Callable[[], Awaitable[object]] | None
    outcome: Outcome | None = None


class Session:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._link: Link | None = None
        self._connecting = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._waiters: Counter[str] = Counter()
        self._given_up: set[str] = set()
        self._is_closed = False
        self.actions: dict[str, Action] = {}

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def link(self, *, was_lost: bool = False) -> Link:
        async with self._connecting:
            if self._is_closed:
                raise Unavailable("the broker was closed while this call was under way")
            if self._link is None or self._link.reading.done():
                self._link = Link(await self._home.connect(was_lost=was_lost), self._notified)
            return self._link

    async def close(self) -> None:
        self._is_closed = True
        for request_id in self._waiters:
            self._withdraw(request_id)
        tasks = [*self._tasks, *([self._link.reading] if self._link else [])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def repeat(self, send: Callable[[Link], Awaitable[Any]]) -> Any:
        """Makes a call that is safe to make twice, again after each restart of the daemon."""
        for attempt in range(RECONNECTS_MAX):
            link = await self.link(was_lost=attempt > 0)
            try:
                return await send(link)
            except Lost:
                await asyncio.sleep(RETRY_INTERVAL)
        raise Lost

    async def request(self, params: Mapping[str, Any]) -> Any:
        """The verdict. If the last task that waits for it is cancelled, it is withdrawn."""
        request_id = str(params["request_id"])
        answers: list[asyncio.Future[Any]] = []

        def send(link: Link) -> Awaitable[Any]:
            answers.append(link.send("request", {**params, "notify": True}))
            return asyncio.shield(answers[-1])

        self._waiters[request_id] += 1
        try:
            return await self.repeat(send)
        except asyncio.CancelledError:
            if answers and self._waiters[request_id] == 1:
                self._given_up.add(request_id)
                self._withdraw(request_id)
                answers[-1].add_done_callback(lambda answer: self._decline(request_id, answer))
            raise
        finally:
            self._waiters -= Counter([request_id])

    def _withdraw(self, request_id: str) -> None:
        if self._link:
            self._link.send("withdraw", {"request_id": request_id})

    def _decline(self, request_id: str, answer: "asyncio.Future[Any]") -> None:
        """Hands back a grant that got there before the withdrawal."""
        self._given_up.discard(request_id)
        if self._link and not answer.exception() and answer.result()["granted"]:
            report = {"outcome": "stopped", "reversed": True, "message": "it never started"}
            self._link.send("finish", {"request_id": request_id, **report})

    def _notified(self, method: str, params: Any) -> None:
        request_id = params.get("request_id")
        action = self.actions.get(request_id)
        if method == "waiting" and request_id in self._given_up:
            # A withdrawal can overtake its request, and then finds nothing to withdraw.
            self._withdraw(request_id)
        elif method == "stop" and params["reverse"]:
            self.spawn(self._reverse(request_id))
        elif method == "stop" and action:
            action.stop.set()

    async def stay_executor(self, params: Mapping[str, Any]) -> None:
        """Asks again after each restart, which makes the new connection the one to tell."""
        with contextlib.suppress(MyclawError):
            while self._link:
                await asyncio.wait([self._link.reading])
                await self.repeat(lambda link: link.send("request", params))

    async def end(self, request_id: str, outcome: Outcome, **report: object) -> None:
        """Reports how an action ended, and keeps it if it can be reversed."""
        action = self.actions.pop(request_id, None)
        if action and action.reverse and not report.get("reversed"):
            action.outcome = outcome
            self.actions[request_id] = action
            ended = [key for key, kept in self.actions.items() if kept.outcome]
            for key in ended[:-REVERSIBLE_MAX]:
                del self.actions[key]
        params = {"request_id": request_id, "outcome": outcome, **report}
        # The action has run, so its result must reach its caller. Undo asks first about an action
        # whose end it missed.
        with contextlib.suppress(MyclawError):
            await self.repeat(lambda link: link.send("finish", params))

    async def _reverse(self, request_id: str) -> None:
        # Taking it out keeps a second undo from reversing it twice.
        action = self.actions.pop(request_id, None)
        if action is None or action.reverse is None:
            return await self.end(request_id, "ok", reversed=False, message="it is not at hand")
        try:
            await action.reverse()
        except Exception as error:
            self.actions[request_id] = action
            message = ascii(error)[:1000]
            await self.end(request_id, action.outcome or "ok", reversed=False, message=message)
        else:
            await self.end(request_id, action.outcome or "ok", reversed=True)
