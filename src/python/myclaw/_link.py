"""One connection to the daemon, with many calls in flight."""

import asyncio
import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

from ._errors import DaemonError, Unavailable
from ._home import Streams
from ._types import to_json

MESSAGE_BYTES_MAX = 1 << 20


class Lost(Unavailable):
    """The connection broke before the answer came."""

    def __init__(self) -> None:
        super().__init__("the daemon went away: `myclaw status` tells whether it is back")


class Link:
    def __init__(self, streams: Streams, notified: Callable[[str, Any], None]) -> None:
        self._reader, self._writer = streams
        self._notified = notified
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self.reading = asyncio.create_task(self._read())
        self.reading.add_done_callback(lambda _: self._hang_up(Lost()))

    def send(self, method: str, params: Mapping[str, Any]) -> "asyncio.Future[Any]":
        """Sends a call at once, so that even a task that is being cancelled can."""
        call_id = next(self._ids)
        message = {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}
        line = json.dumps(message, default=to_json, ensure_ascii=False, allow_nan=False).encode()
        if len(line) > MESSAGE_BYTES_MAX:
            raise DaemonError(
                f"the message is {len(line)} bytes, and the limit is 1 MiB: "
                "send less, such as a digest in place of content",
                "too_large",
            )
        answer = asyncio.get_running_loop().create_future()
        # Nobody may be left to look at a failure, which is then no cause for a warning.
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        if self._writer.is_closing():
            answer.set_exception(Lost())
        else:
            self._calls[call_id] = answer
            self._writer.write(line + b"\n")
        return answer

    async def _read(self) -> None:
        try:
            while (line := await self._reader.readline()).endswith(b"\n"):
                self._receive(json.loads(line))
        except (OSError, ValueError):
            return

    def _receive(self, message: dict[str, Any]) -> None:
        if "method" in message:
            return self._notified(message["method"], message.get("params"))
        failure: Exception | None = None
        if error := message.get("error"):
            kind = (error.get("data") or {}).get("kind", "")
            failure = Lost() if kind == "stopping" else DaemonError(error["message"], kind)
            if message.get("id") is None:
                # The daemon cannot tell which call it was, so none can count on an answer.
                return self._hang_up(failure)
        answer = self._calls.pop(message["id"], None)
        if answer is None or answer.done():
            return None
        return answer.set_exception(failure) if failure else answer.set_result(message["result"])

    def _hang_up(self, failure: Exception) -> None:
        self._writer.close()
        calls, self._calls = self._calls, {}
        for answer in calls.values():
            if not answer.done():
                answer.set_exception(failure)
