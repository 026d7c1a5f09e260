"""The decorator that gates a function."""

import asyncio
import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID, uuid4

from ._blocking import run_blocking
from ._broker import ApprovalBroker
from ._errors import Denied, MyclawError
from ._shown import is_context, shown
from ._types import ApprovalRequest, Reversibility, Risk, StrPath

P = ParamSpec("P")
T = TypeVar("T")

_trace_id: ContextVar[UUID | None] = ContextVar("myclaw_trace_id", default=None)
_shared_broker = functools.cache(ApprovalBroker)


@contextlib.contextmanager
def trace(trace_id: UUID | None = None) -> Iterator[UUID]:
    """Puts the gated calls inside it into one trace, which is undone as a whole."""
    trace_id = trace_id or uuid4()
    token = _trace_id.set(trace_id)
    try:
        yield trace_id
    finally:
        _trace_id.reset(token)


def _own_sender() -> str:
    """Names the program by its path, so that two called `main.py` share no batch."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    path = Path(os.path.abspath(script)) if script else Path.cwd()
    if path.is_relative_to(Path.home()):
        path = "~" / path.relative_to(Path.home())
    return f"python:{path}"


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        # An annotation may name what is only imported for a type checker.
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def _is_in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


async def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> object:
    """Calls a function of either kind without holding up the event loop."""
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def gate(
    effect_class: str | Callable[..., str],
    *,
    summary: str | Callable[..., str] | None = None,
    reversibility: Reversibility | None = None,
    risk: Risk = "medium",
    targets: Callable[..., Sequence[StrPath]] | None = None,
    deletes: Callable[..., Sequence[StrPath]] | None = None,
    args: Callable[..., Mapping[str, object]] | None = None,
    stop: Callable[..., object] | None = None,
    reverse: Callable[..., object] | None = None,
    on_denied: Callable[[Denied], object] | None = None,
    timeout: float | None = None,
    sender: str | None = None,
    broker: ApprovalBroker | None = None,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a function, `async` or not, run only once it is granted, and raise `Denied` otherwise.

    Each callable gets the arguments of the call, and `reverse` gets the result before them.
    With `on_denied`, such as `str`, a denied call returns what that makes of the `Denied`.
    """
    if getattr(effect_class, "__name__", "<lambda>") != "<lambda>" and summary is None:
        # With no parentheses, the gated function itself would be taken for this.
        raise TypeError('write @gate("verb:scope"), or give a summary with a computed class')

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator acts after it has returned: gate a function that uses it")
        signature, name = _signature(function), function.__name__

        def prepare(*given: Any, **named: Any) -> tuple[Callable[..., Any], Callable[[], T]]:
            """How to ask for this call and see it through, and how to make it."""

            def value(option: Any) -> Any:
                return option(*given, **named) if callable(option) else option

            bound = signature.bind(*given, **named)
            bound.apply_defaults()
            arguments = {
                key: argument
                for key, argument in bound.arguments.items()
                if key not in ("self", "cls") and not is_context(argument)
            }
            arguments = dict(value(args)) if args else arguments
            request = ApprovalRequest(
                request_id=uuid4(),
                sender=sender or _own_sender(),
                tool_name=name,
                effect_class=value(effect_class),
                summary=value(summary) or (inspect.getdoc(function) or name).partition("\n")[0],
                args=shown(arguments, repr),
                reversibility=reversibility
                or ("reversible_with_cost" if reverse else "irreversible"),
                risk=risk,
                trace_id=_trace_id.get(),
                timeout_at=None
                if timeout is None
                else datetime.now(UTC) + timedelta(seconds=timeout),
                cwd=os.getcwd(),
                targets=value(targets) or (),
                deletes=value(deletes) or (),
            )
            asked = shown(arguments, id)

            def call() -> T:
                if shown(arguments, id) != asked or os.getcwd() != request.cwd:
                    raise MyclawError("Not run: its arguments or folder changed after it was asked")
                return function(*given, **named)

            async def run(work: Callable[[], Awaitable[Any]]) -> Any:
                try:
                    return await (broker or _shared_broker()).run(
                        request,
                        work,
                        stop=stop and (lambda: _call(stop, *given, **named)),
                        reverse=reverse and (lambda end: _call(reverse, end, *given, **named)),
                    )
                except Denied as denied:
                    # The denial of a gated call within this one is this one's failure.
                    if on_denied is None or denied.approval.request_id != request.request_id:
                        raise
                    return on_denied(denied)

            return run, call

        @functools.wraps(function)
        async def gated_async(*given: Any, **named: Any) -> Any:
            run, call = prepare(*given, **named)

            async def work() -> Any:
                result = call()
                return await result if inspect.isawaitable(result) else result

            return await run(work)

        wraps_async = inspect.iscoroutinefunction(inspect.unwrap(function))

        @functools.wraps(function)
        def gated(*given: Any, **named: Any) -> Any:
            # A plain wrapper of an `async def` hands its coroutine on, or else runs a loop itself.
            if wraps_async and _is_in_event_loop():
                return gated_async(*given, **named)
            return run_blocking(*prepare(*given, **named))

        is_async = inspect.iscoroutinefunction(function)
        return cast("Callable[P, T]", gated_async if is_async else gated)

    return decorate
