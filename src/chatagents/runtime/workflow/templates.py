"""Jinja templates, with no way out and no way to take much time or memory. Only a step's own text is ever one."""

import functools
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from chatagents.domain.text import one_line, storable, suggest

LARGEST_VALUE, MOST_PARTS, PATIENCE = 1_000_000, 300, 2
_FILTERS = (
    *("abs", "capitalize", "count", "default", "d", "dictsort", "first", "groupby", "items", "join", "last", "length"),
    *("list", "lower", "map", "max", "min", "reject", "rejectattr", "replace", "reverse", "round", "select"),
    *("selectattr", "sort", "string", "sum", "title", "trim", "truncate", "unique", "upper", "urlencode", "wordcount"),
)
_METHODS = (
    "items",
    "keys",
    "values",
    "get",
    "split",
    "splitlines",
    "strip",
    "lower",
    "upper",
    "startswith",
    "endswith",
)
_STATEMENTS = (nodes.Output, nodes.If, nodes.For)

_deadline: ContextVar[float] = ContextVar("deadline", default=0)


class TemplateError(Exception):
    """Its message names the cause."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: Any) -> str:
    def listed(other: Any) -> list[Any]:
        return list(other)

    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=listed)


def _within(size: float) -> None:
    if size > LARGEST_VALUE:
        raise TemplateError(f"a value would be larger than {LARGEST_VALUE:,} characters")
    if time.thread_time() > _deadline.get():
        raise TemplateError(f"a template took longer than {PATIENCE} seconds")


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _within(0)
        yield item


def _join(items: Iterable[Any], d: Any = "", attribute: str | None = None) -> str:
    parts, size = [], 0
    for item in items:
        parts.append(as_text(item if attribute is None else item[attribute]))
        _within(size := size + len(parts[-1]) + len(str(d)))
    return str(d).join(parts)


def _replace(text: Any, old: str, new: str) -> str:
    _within(len(text := as_text(text)) + text.count(old) * max(0, len(new) - len(old)))
    return str(text.replace(old, new))


def _money(value: Any) -> str:
    return f"{float(value):,.2f}"


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A lazy result is made whole here, so that no later step can be given more than the limit."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if not isinstance(result := function(*arguments, **options), Iterator):
            _within(len(result) if isinstance(result, str | list) else 0)
            return result
        items, size = [], 0
        for item in result:
            items.append(item)
            _within(size := size + (len(item) if isinstance(item, str | list) else 1))
        return items

    return call


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("*%")

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if not all(isinstance(each, int | float) and abs(each) < 1e100 for each in (left, right)):
            raise TemplateError(f"`{operator}` takes two numbers")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A key named `items` or `values` is data before it is a method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return (attr in _METHODS or not callable(value)) and super().is_safe_attribute(obj, attr, value)


@functools.cache
def _environment() -> _Sandbox:
    def finished(value: Any) -> Any:
        return value if isinstance(value, jinja2.Undefined) else as_text(value)

    environment = _Sandbox(undefined=jinja2.StrictUndefined, finalize=finished, optimized=False, trim_blocks=True)
    # Jinja's own `int` and `float` turn what is no number into 0.
    own = {"join": _join, "replace": _replace, "tojson": _json, "from_json": json.loads, "money": _money}
    own |= {"int": lambda value: int(float(value)), "float": lambda value: float(value)}
    chosen: dict[str, Any] = {name: environment.filters[name] for name in _FILTERS} | own
    environment.filters = {name: _bounded(function) for name, function in chosen.items()} | {"_timed": _timed}
    environment.globals.clear()
    return environment


def _parsed(source: str) -> nodes.Template:
    try:
        tree = _environment().parse(source)
        parts = list(tree.find_all(nodes.Node))
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError) as error:
        raise TemplateError(f"a template can't be read: {one_line(str(error), 200).rstrip('.')}") from None
    if len(parts) > MOST_PARTS:
        raise TemplateError(f"a template has up to {MOST_PARTS} parts")
    for part in parts:
        is_other_statement = isinstance(part, nodes.Stmt) and not isinstance(part, _STATEMENTS)
        if is_other_statement or isinstance(part, nodes.Pow) or (isinstance(part, nodes.For) and part.recursive):
            raise TemplateError("a template has only expressions, `if` and `for`, and no `**`")
        if isinstance(part, nodes.Filter | nodes.Test):
            known = _environment().filters if isinstance(part, nodes.Filter) else _environment().tests
            if part.name not in known:
                raise TemplateError(
                    f"there is no filter or test `{part.name}`. {suggest(part.name, known).rstrip('.')}"
                )
    return tree


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def as_expression(value: Any) -> Any:
    return f"{{{{ {value} }}}}" if isinstance(value, str) and not re.search(r"\{[{%]", value) else value


def variables_in(value: Any) -> set[str]:
    return {name for text in texts_in(value) for name in meta.find_undeclared_variables(_parsed(text))}


@functools.lru_cache(maxsize=2000)
def _compiled(source: str) -> tuple[jinja2.Template, bool]:
    """With whether it is one expression, which is then left in `result` with its type."""
    tree = _parsed(source)
    for loop in list(tree.find_all(nodes.For)):
        loop.iter = nodes.Filter(loop.iter, "_timed", [], [], None, None, lineno=1)
    match _parsed(source.strip()).body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            tree.body = [nodes.Assign(nodes.Name("result", "store"), only)]
            tree.set_lineno(1)
    tree.set_environment(_environment())
    return _environment().from_string(tree), any(isinstance(each, nodes.Assign) for each in tree.body)


def is_one_expression(source: str) -> bool:
    return _compiled(source)[1]


def rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    """Plain data, with every text in `value` filled in. Call this off the event loop."""
    _deadline.set(time.thread_time() + PATIENCE)
    try:
        return _filled(value, variables)
    except (jinja2.TemplateError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise TemplateError(one_line(str(error), 200).replace("'dict object'", "the value")) from None


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {str(key): _filled(item, variables) for key, item in value.items()}
    if not isinstance(value, str):
        return [_filled(item, variables) for item in value] if isinstance(value, list) else value
    template, is_expression = _compiled(value)
    if not is_expression:
        return _join(template.generate(variables))
    _within(len(text := _json(template.make_module(dict(variables)).result)))  # type: ignore[attr-defined]
    return json.loads(storable(text))
