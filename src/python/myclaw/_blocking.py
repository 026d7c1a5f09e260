"""Gates a plain function, which has no event loop to hear the daemon on."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """A loop for the life of the process. A forked child has lost its thread, and gets its own."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        # `asyncio.Runner` starts a thread as it closes, which Python 3.12 forbids at exit.
        with contextlib.closing(loop):
            loop.run_forever()
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks))

    def end() -> None:
        if os.getpid() == pid:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(timeout=3)

    thread = threading.Thread(target=serve, name="myclaw", daemon=True)
    thread.start()
    atexit.register(end)
    return loop


def run_blocking(run: Callable[..., Coroutine[Any, Any, Any]], call: Callable[[], Any]) -> Any:
    """Asks on the background loop, and makes the call on this thread."""
    granted: Future[None] = Future()
    ended: Future[Any] = Future()

    async def work() -> Any:
        granted.set_result(None)
        waiting = asyncio.wrap_future(ended)
        # A thread cannot be cancelled, so undo is told the truth: that it still runs.
        while not waiting.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([waiting])
        return waiting.result()

    running = asyncio.run_coroutine_threadsafe(run(work), _background_loop(os.getpid()))
    with contextlib.ExitStack() as unfinished:
        # After Ctrl-C, these withdraw the request or report the action as stopped.
        unfinished.callback(running.cancel)
        unfinished.callback(ended.cancel)
        concurrent.futures.wait([granted, running], return_when=concurrent.futures.FIRST_COMPLETED)
        if granted.done():
            try:
                result = call()
            except Exception:
                # A future cannot carry every kind, and the caller has to get the error itself.
                ended.set_exception(RuntimeError())
                concurrent.futures.wait([running])
                raise
            if inspect.iscoroutine(result):
                return _run_to_end(result, ended, running, unfinished.pop_all())
            ended.set_result(result)
        return running.result()


async def _run_to_end(
    body: Awaitable[Any], ended: Future[Any], running: Future[Any], unfinished: contextlib.ExitStack
) -> Any:
    """The call gave a coroutine, so its work is only done once that has been awaited."""
    with unfinished:
        try:
            ended.set_result(await body)
        except Exception:
            ended.set_exception(RuntimeError())
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(running)
            raise
        return await asyncio.wrap_future(running)
