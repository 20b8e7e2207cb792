"""The Jinja environment. Any member can write a template, so all that can make a value grow is measured first."""

import functools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from chatagents.domain.text import one_line

LARGEST_VALUE, PATIENCE = 1_000_000, 2
_ON_TEXT = ("capitalize", "lower", "title", "truncate", "upper", "wordcount")
_FILTERS = (
    *("abs", "count", "dictsort", "first", "groupby", "items", "last", "length", "list", "map", "max", "min"),
    *("reject", "rejectattr", "reverse", "select", "selectattr", "sort", "unique", "urlencode"),
)
_TESTS = (
    *("defined", "undefined", "none", "true", "false", "boolean", "number", "string", "mapping", "in", "equalto"),
    *("eq", "ne", "lt", "le", "gt", "ge", "==", "!=", "<", "<=", ">", ">="),
)
_METHODS = ("items", "keys", "values", "get", "split", "splitlines", "lower", "upper", "startswith", "endswith")

deadline: ContextVar[float] = ContextVar("deadline", default=0)


class TemplateError(Exception):
    """Its message names the cause."""


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=list)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def within(size: float) -> None:
    if size > LARGEST_VALUE:
        raise TemplateError(f"a value would be larger than {LARGEST_VALUE:,} characters")
    if time.thread_time() > deadline.get():
        raise TemplateError(f"a template took longer than {PATIENCE} seconds")


def size_of(*values: Any) -> int:
    """A part that is there many times counts each time, as it will once it is written out."""
    size, waiting = 0, list(values)
    while waiting and size <= LARGEST_VALUE:
        if isinstance(value := waiting.pop(), list | tuple | Mapping | MappingView):
            waiting += value.items() if isinstance(value, Mapping) else value  # type: ignore[arg-type]
            size += len(value)
        else:
            size += len(value) if isinstance(value, str) else value.bit_length() // 3 if type(value) is int else 0
    within(size)
    return size


def joined(items: Iterable[Any], d: Any = "", attribute: str | None = None) -> str:
    parts, size, between = [], 0, as_text(d)
    for item in items:
        parts.append(as_text(item if attribute is None else item[attribute]))
        within(size := size + len(parts[-1]) + len(between))
    return between.join(parts)


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        within(0)
        yield item


def _replace(text: Any, old: str, new: str) -> str:
    within(len(text := as_text(text)) + text.count(old) * max(0, len(new) - len(old)))
    return str(text.replace(old, new))


def _number(value: Any) -> int | float:
    """Jinja's own `int` and `float` would turn what is no number into 0."""
    text = as_text(value).strip()
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        number = math.nan
    if not abs(number) < 1e100:
        raise TemplateError(f"“{one_line(text, 40)}” is not a number")
    return number


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    return default_value if value is None or isinstance(value, jinja2.Undefined) or (boolean and not value) else value


_OWN_FILTERS: dict[str, Callable[..., Any]] = {
    "join": joined,
    "replace": _replace,
    "default": _default,
    "string": as_text,
    "trim": lambda value: as_text(value).strip(),
    "tojson": as_json,
    "from_json": lambda text: json.loads(text),
    "int": lambda value: int(_number(value)),
    "float": lambda value: float(_number(value)),
    "money": lambda value: f"{_number(value):,.2f}",
    "round": lambda value, precision=0: round(_number(value), max(-15, min(precision, 15))),
    "sum": lambda items, attribute=None: sum(_number(each[attribute] if attribute else each) for each in _timed(items)),
    "_measured": lambda value: value,
}
_OWN_TESTS: dict[str, Callable[..., Any]] = {
    "odd": lambda value: _number(value) % 2 == 1,
    "even": lambda value: _number(value) % 2 == 0,
}


def _bounded(function: Callable[..., Any], *, on_text: bool = False) -> Callable[..., Any]:
    """A lazy result is made whole here, so that nothing later can be given more than the limit."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if on_text:
            arguments = tuple("" if each is None else each for each in arguments)
        if not isinstance(result := function(*arguments, **options), Iterator):
            size_of(result)
            return result
        items, size = [], 0
        for item in result:
            items.append(item)
            within(size := size + 1 + size_of(item))
        return items

    return call


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("*%+")

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator != "+" and not all(isinstance(each, int | float) and abs(each) < 1e100 for each in (left, right)):
            raise TemplateError(f"`{operator}` takes two numbers")
        size_of(left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Any, obj: Any, /, *arguments: Any, **options: Any) -> Any:
        if isinstance(obj, jinja2.Undefined):
            return obj()
        name, owner = getattr(obj, "__name__", ""), getattr(obj, "__self__", None)
        if not (isinstance(owner, str | dict) and (name in _METHODS or (name == "strip" and not arguments))):
            raise TemplateError(f"that call is unsafe. A template can call {', '.join(_METHODS)} and strip")
        return _bounded(obj)(*arguments, **{key: value for key, value in options.items() if not key.startswith("_")})

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A key named `items` or `values` is data before it is a method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


class Measuring(NodeTransformer):
    """Puts what Jinja would do by itself through filters, which keep to the limits."""

    def visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_timed", node.iter)
        if isinstance(node, nodes.Concat):
            return _through("join", nodes.List(node.nodes))
        is_built = isinstance(node, nodes.List | nodes.Dict) or (isinstance(node, nodes.Tuple) and node.ctx == "load")
        return _through("_measured", node) if is_built else node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=1)


@functools.cache
def environment() -> ImmutableSandboxedEnvironment:
    made = _Sandbox(undefined=jinja2.StrictUndefined, finalize=as_text, optimized=False, trim_blocks=True)
    filters: dict[str, Any] = {name: made.filters[name] for name in (*_FILTERS, *_ON_TEXT)} | _OWN_FILTERS
    made.filters = {name: _bounded(each, on_text=name in _ON_TEXT) for name, each in filters.items()} | {
        "_timed": _timed
    }
    tests: dict[str, Any] = {name: made.tests[name] for name in _TESTS} | _OWN_TESTS
    made.tests = {name: _bounded(each) for name, each in tests.items()}
    made.globals.clear()
    return made
