"""Gates a plain function, which has no event loop to hear the daemon on."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """A loop for the life of the process. A forked child has lost its thread, and gets its own."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    def end() -> None:
        if os.getpid() == pid:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(timeout=3)

    thread = threading.Thread(target=serve, name="myclaw", daemon=True)
    thread.start()
    atexit.register(end)
    return loop


def run_blocking(run: Callable[..., Coroutine[Any, Any, T]], call: Callable[[], T]) -> T:
    """Asks on the background loop, and makes the call on this thread."""
    granted: concurrent.futures.Future[None] = concurrent.futures.Future()
    ended: concurrent.futures.Future[T] = concurrent.futures.Future()

    async def work() -> T:
        granted.set_result(None)
        waiting = asyncio.wrap_future(ended)
        # A thread cannot be cancelled, so undo is told the truth: that it still runs.
        while not waiting.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([waiting])
        return waiting.result()

    running = asyncio.run_coroutine_threadsafe(run(work), _background_loop(os.getpid()))
    either: list[concurrent.futures.Future[Any]] = [granted, running]
    try:
        concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        if granted.done():
            try:
                ended.set_result(call())
            except Exception:
                # A future cannot carry every kind, and the caller has to get the error itself.
                ended.set_exception(RuntimeError())
                concurrent.futures.wait([running])
                raise
        return running.result()
    finally:
        # After Ctrl-C, this withdraws the request or reports the action as stopped.
        ended.cancel()
        running.cancel()
