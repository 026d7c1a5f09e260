"""A function's arguments as a card shows them."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

# What agent frameworks hand to a tool beside the model's arguments, by package and class.
CONTEXTS = {
    ("agents", "RunContextWrapper"),
    ("pydantic_ai", "RunContext"),
    ("langgraph", "ToolRuntime"),
    ("langgraph", "Runtime"),
}


def is_context(value: object) -> bool:
    """Whether it is a framework's state, which holds the whole conversation and keeps changing."""
    kinds = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in CONTEXTS for kind in kinds)


def shown(value: Any, other: Callable[[Any], object]) -> Any:
    """`value` as JSON, with `other` of each part that has no such form.

    Fields keep their names, by which the daemon knows paths and secrets.
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [shown(item, other) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {
            each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.repr
        }
    elif isinstance(fields := getattr(type(value), "model_fields", None), Mapping):
        # A Pydantic model.
        value = {name: item for name, item in value if getattr(fields.get(name), "repr", True)}
    if not isinstance(value, Mapping):
        return other(value)
    if all(isinstance(key, str) for key in value):
        return {key: shown(item, other) for key, item in value.items()}
    return [shown(pair, other) for pair in value.items()]
