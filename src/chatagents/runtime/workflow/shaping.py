"""The steps that only rearrange values. They are worked out again whenever a run resumes."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from chatagents.domain.workflow import WorkflowStep
from chatagents.runtime.workflow.sandbox import LARGEST_VALUE, TemplateError, as_text
from chatagents.runtime.workflow.templates import as_expression, rendered

Variables = Mapping[str, Any]
MOST_ITEMS, PATIENCE = 10_000, 10


def holds(condition: Any, variables: Variables) -> bool:
    """A choice of No is text, which would otherwise count as true."""
    result = rendered(as_expression(condition), variables)
    return bool(result) and not (isinstance(result, str) and result.strip().lower() in ("no", "false"))


def items_of(step: WorkflowStep, variables: Variables) -> list[Any]:
    if not isinstance(items := rendered(as_expression(step["over"]), variables), list):
        raise TemplateError("`over` is not a list. A split step makes one from text")
    if len(items) > MOST_ITEMS:
        raise TemplateError(f"a list has up to {MOST_ITEMS:,} items")
    return items


def _each(step: WorkflowStep, variables: Variables) -> Iterator[tuple[Any, Variables]]:
    deadline = time.thread_time() + PATIENCE
    for item in items_of(step, variables):
        if time.thread_time() > deadline:
            raise TemplateError(f"it took longer than {PATIENCE} seconds")
        yield item, {**variables, step.get("as", "item"): item}


class Gathered:
    """A list that refuses to grow past the limit on one value."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._size = 0

    def add(self, value: Any) -> None:
        self.values.append(value)
        self._size += len(as_text(value))
        if self._size > LARGEST_VALUE:
            raise TemplateError(f"its values come to more than {LARGEST_VALUE:,} characters")


def _filter(step: WorkflowStep, variables: Variables) -> list[Any]:
    return [item for item, own in _each(step, variables) if holds(step["where"], own)]


def _map(step: WorkflowStep, variables: Variables) -> list[Any]:
    gathered = Gathered()
    for _, own in _each(step, variables):
        gathered.add(rendered(step["value"], own))
    return gathered.values


def _split(step: WorkflowStep, variables: Variables) -> list[str]:
    text = as_text(rendered(step.get("input", "{{ input }}"), variables))
    parts = text.split(str(step["separator"])) if step.get("separator") else text.splitlines()
    return [part.strip() for part in parts if part.strip()]


def _pick(step: WorkflowStep, variables: Variables) -> Any:
    value, index, field = rendered([step["input"], step.get("index"), step.get("field")], variables)
    if index is not None:
        if not (isinstance(value, list) and type(index) is int and -len(value) <= index < len(value)):
            raise TemplateError(f"its input has no item {index}. The first is 0, and the last -1")
        value = value[index]
    if field is None:
        return value
    return [_fields_of(item, field) for item in value] if isinstance(value, list) else _fields_of(value, field)


def _fields_of(value: Any, field: Any) -> Any:
    if isinstance(field, list):
        return {str(name): _fields_of(value, str(name)) for name in field}
    for key in str(field).split("."):
        if not isinstance(value, dict) or key not in value:
            raise TemplateError(f"its input has no field `{key}`")
        value = value[key]
    return value


SHAPING: dict[str, Callable[[WorkflowStep, Variables], Any]] = {
    "filter": _filter,
    "map": _map,
    "split": _split,
    "pick": _pick,
    "format": lambda step, variables: rendered(step["template"], variables),
}
