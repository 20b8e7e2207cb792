"""Checks and fills in a step's templates. Only a step's own text is ever one."""

import functools
import json
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jinja2
from jinja2 import meta, nodes

from chatagents.domain.text import one_line, storable, suggest
from chatagents.runtime.workflow import sandbox
from chatagents.runtime.workflow.sandbox import TemplateError, environment

MOST_PARTS = 300
_STATEMENTS = (nodes.Output, nodes.If, nodes.For)
_HINTS = {
    "got '='": "Compare with ==",
    "not supported between": "`| int` or `| float` makes a number of text",
    "can only concatenate": "`~` joins text, and `| int` makes a number of it",
}


def _explained(error: Exception) -> TemplateError:
    """Jinja lets errors of any kind through."""
    if isinstance(error, TemplateError):
        return error
    cause = one_line(str(error), 200).replace("'dict object'", "the value").rstrip(".")
    return TemplateError(". ".join([cause, *(hint for sign, hint in _HINTS.items() if sign in cause)]))


def _parsed(source: str) -> nodes.Template:
    try:
        tree = environment().parse(source)
        parts = list(tree.find_all(nodes.Node))
    except Exception as error:
        raise TemplateError(f"a template can't be read: {_explained(error)}") from None
    if len(parts) > MOST_PARTS:
        raise TemplateError(f"a template has up to {MOST_PARTS} parts")
    for part in parts:
        is_other_statement = isinstance(part, nodes.Stmt) and not isinstance(part, _STATEMENTS)
        if is_other_statement or isinstance(part, nodes.Pow) or (isinstance(part, nodes.For) and part.recursive):
            raise TemplateError("a template has only expressions, `if` and `for`, and no `**`")
        if isinstance(part, nodes.Filter | nodes.Test):
            known = environment().filters if isinstance(part, nodes.Filter) else environment().tests
            if part.name not in known:
                fix = suggest(part.name, (name for name in known if name[0] != "_")).rstrip(".")
                raise TemplateError(f"there is no filter or test `{part.name}`. {fix}")
    return tree


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def as_expression(value: Any) -> Any:
    return f"{{{{ {value} }}}}" if isinstance(value, str) and not re.search(r"\{[{%]", value) else value


def variables_in(value: Any) -> set[str]:
    # Finding them also works out constants, so that is done on the measured tree, within the limits.
    sandbox.deadline.set(time.thread_time() + sandbox.PATIENCE / 20)
    try:
        return {name for text in _texts_in(value) for name in meta.find_undeclared_variables(_measured(text))}
    except Exception as error:
        raise _explained(error) from None


def _lone_expression(source: str) -> nodes.Expr | None:
    match _parsed(source.strip()).body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            return only
    return None


def is_one_expression(source: str) -> bool:
    return _lone_expression(source) is not None


def _measured(source: str) -> nodes.Template:
    """One that is a lone expression leaves it in `result`, with its type."""
    tree = _parsed(source)
    if only := _lone_expression(source):
        tree.body = [nodes.Assign(nodes.Name("result", "store"), only)]
    sandbox.Measuring().visit(tree)
    tree.set_lineno(1).set_environment(environment())
    return tree


@functools.lru_cache(maxsize=2000)
def _compiled(source: str) -> tuple[jinja2.Template, bool]:
    return environment().from_string(_measured(source)), is_one_expression(source)


def rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    """Plain data, with every text in `value` filled in. Call this off the event loop."""
    sandbox.deadline.set(time.thread_time() + sandbox.PATIENCE)
    size = 0

    def filled(value: Any) -> Any:
        nonlocal size
        if isinstance(value, dict):
            return {str(key): filled(item) for key, item in value.items()}
        if not isinstance(value, str):
            return list(map(filled, value)) if isinstance(value, list) else value
        template, is_expression = _compiled(value)
        if is_expression:
            result = vars(template.make_module(dict(variables)))["result"]
        else:
            result = sandbox.joined(template.generate(variables))
        sandbox.within(size := size + sandbox.size_of(result))
        return json.loads(storable(sandbox.as_json(result)))

    try:
        return filled(value)
    except Exception as error:
        raise _explained(error) from None
