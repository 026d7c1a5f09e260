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
from ._errors import MyclawError
from ._shown import shown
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
    path = Path(script).absolute() if script else Path.cwd()
    if path.is_relative_to(Path.home()):
        path = "~" / path.relative_to(Path.home())
    return f"python:{path}"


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
    timeout: float | None = None,
    sender: str | None = None,
    broker: ApprovalBroker | None = None,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a function, `async` or not, run only once it is granted, and raise `Denied` otherwise.

    Each callable gets the arguments of the call, and `reverse` gets the result before them.
    """
    if getattr(effect_class, "__name__", "<lambda>") != "<lambda>" and summary is None:
        # With no parentheses, the gated function itself would be taken for this.
        raise TypeError('write @gate("verb:scope"), or give a summary with a computed class')

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator acts after it has returned: gate a function that uses it")
        signature, name = inspect.signature(function), function.__name__

        def prepare(*given: Any, **named: Any) -> tuple[Callable[..., Any], Callable[[], T]]:
            """How to ask for this call, and how to make it."""

            def value(option: Any) -> Any:
                return option(*given, **named) if callable(option) else option

            bound = signature.bind(*given, **named)
            bound.apply_defaults()
            arguments = {k: v for k, v in bound.arguments.items() if k not in ("self", "cls")}
            arguments = dict(value(args)) if args else arguments
            request = ApprovalRequest(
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

            run = functools.partial(
                (broker or _shared_broker()).run,
                request,
                stop=stop and (lambda: _call(stop, *given, **named)),
                reverse=reverse and (lambda result: _call(reverse, result, *given, **named)),
            )
            return run, call

        @functools.wraps(function)
        async def gated_async(*given: Any, **named: Any) -> Any:
            run, call = prepare(*given, **named)
            return await run(cast("Callable[[], Awaitable[Any]]", call))

        @functools.wraps(function)
        def gated(*given: P.args, **named: P.kwargs) -> T:
            return run_blocking(*prepare(*given, **named))

        is_async = inspect.iscoroutinefunction(function)
        return cast("Callable[P, T]", gated_async) if is_async else gated

    return decorate
