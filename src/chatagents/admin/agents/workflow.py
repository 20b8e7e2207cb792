"""`/workflow`: shows, changes and tests an agent's steps."""

import copy
import re
from pathlib import Path
from typing import Any

from chatagents.admin import lookup
from chatagents.admin.agents import differences, drafting
from chatagents.admin.agents.changes import merged, propose
from chatagents.admin.screens import Row, pick, show_list, show_text
from chatagents.admin.words import Handler, Words, dispatch, one_of, tidy
from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import Agent
from chatagents.domain.content import Card
from chatagents.domain.events import Task
from chatagents.domain.fields import plain_key
from chatagents.domain.forms import Field
from chatagents.domain.text import straight_quotes, unquoted
from chatagents.domain.workflow import COMMON, SHAPES, WorkflowStep, label, walk
from chatagents.orchestrator.access import explain, may_manage, obstacle
from chatagents.orchestrator.order import Next, Order, RefusalError
from chatagents.settings.document import Document

_STRUCTURED = {
    "args": 'Like: order: "{{ input }}"',
    "fields": "Like: amount: number, reason: text",
    "steps": "Like: [{type: format, template: Hello}]",
}
_HINTS = _STRUCTURED | {"if": "Like: amount > 100", "output": "A name by which later steps can use its value."}


def command(order: Order) -> Next:
    handlers: dict[str, Handler] = {
        "list": _list,
        "show": _show,
        "add": _add,
        "edit set": _edit,
        "move": _move,
        "remove delete": _remove,
        "test": _test,
        "new create": lambda order, words: drafting.describe(order, words, "workflow, with steps"),
        "change": drafting.edit,
    }
    return dispatch(order, handlers, _list, _show)


def _list(order: Order, words: Words) -> None:
    agents = (each for each in lookup.known_agents(order) if each.steps and each.status != "archived")
    rows = [Row(f"{each.label}: {each.description}", (each.title, f"/workflow show {each.slug}")) for each in agents]
    show_list(
        order,
        "Workflows",
        rows,
        "There is none yet.",
        ("Describe a new one", "/workflow new"),
        ("Templates", "/templates"),
    )


def _show(order: Order, words: Words) -> None:
    agent = lookup.agent(order, words)
    verbs = {"Add a step": "add"} | (
        {verb.capitalize(): verb for verb in ("edit", "move", "remove", "test")} if agent.steps else {}
    )
    options = [
        (name, f"/workflow {verb} {agent.slug}") for name, verb in (verbs | {"Change in words": "change"}).items()
    ]
    card = Card(title=f"The steps of {agent.title}", code=differences.steps_in_words(agent.steps) or "It has none.")
    show_text(order, card, *options * may_manage(agent, order.person))


def _yaml(text: str, field: str) -> Any:
    text = straight_quotes(text).strip().strip("`")
    is_bare_line = "\n" not in text and text[:1] not in "{["
    lines = (f"{{{text}}}" if is_bare_line else text).split("\n")
    try:
        return Document(Path("The step"), "\n".join(["value:", *(f"  {line}" for line in lines)]), first_line=0).values[
            "value"
        ]
    except SetupError as problem:
        raise RefusalError(f'{str(problem)[:500]} A template needs "quotes" around it.', field=field) from None


def _value(key: str, text: str) -> Any:
    if key in _STRUCTURED or (key in ("choices", "field", "value") and re.match(r"\[|\{[^{%]", text)):
        return _yaml(text, key)
    text = straight_quotes(unquoted(text)) if "{" in text or key in ("if", "where") else unquoted(text)
    return int(text) if key == "index" and re.fullmatch(r"-?\d{1,9}", text) else text


def _place(
    order: Order, steps: list[WorkflowStep], words: Words, question: str, *, new: bool = False
) -> tuple[list[WorkflowStep], int]:
    """The list that holds the step of that number, and its index. A `new` one may go after the last."""
    words.skip("step")
    if not words:
        pick(
            order,
            question,
            ((f"{label(path)} {step['type']}", label(path)) for path, step in walk(steps)),
            "It has no step.",
        )
    typed, holder = words.take().lstrip("#"), steps
    *loops, last = [int(part[:9]) - 1 if part.isdecimal() else -1 for part in typed.split(".")]
    for index in loops:
        holder = holder[index].get("steps", []) if 0 <= index < len(holder) else []
    if not 0 <= last < len(holder) + (new and (bool(holder) or not loops)):
        raise RefusalError(f"There is no step {typed[:20]}. `/workflow show` numbers them.")
    return holder, last


def _opened(order: Order, words: Words) -> tuple[Agent, list[WorkflowStep]]:
    agent = lookup.managed_agent(order, words)
    return agent, copy.deepcopy(list(agent.steps))


def _save(order: Order, agent: Agent, steps: list[WorkflowStep]) -> None:
    notes = ["From now on it will follow its steps, and no longer talk freely."] * (not agent.steps)
    propose(
        order,
        agent,
        merged(agent, {"steps": steps or None}),
        notes=notes + ["With no step, it will talk freely."] * (not steps),
    )


def _add(order: Order, words: Words) -> None:
    agent, steps = _opened(order, words)
    is_placed = words.skip("at") or words.peek()[:1].isdigit()
    holder, index = _place(order, steps, words, "Before which step?", new=True) if is_placed else (steps, len(steps))
    if ":" in words.rest:
        given = _yaml(words.rest, "")
        holder[index:index] = given if isinstance(given, list) else [given]
        return _save(order, agent, steps)
    if not words:
        pick(order, "Which kind of step?", ((kind, kind) for kind in SHAPES), "")
    kind = words.take_phrase(SHAPES) or one_of(order, "step type", words.take(), SHAPES)
    fields = [
        Field(name, f"Its {name}", "text", _HINTS.get(name, ""), optional=key.endswith("?"))
        for key in (*SHAPES[kind], "output?")
        if (name := key.rstrip("?"))
    ]
    answers = order.form(f"A {kind} step", *fields)
    holder.insert(
        index,
        {"type": kind} | {each.name: _value(each.name, answers[each.name]) for each in fields if answers[each.name]},
    )
    return _save(order, agent, steps)


def _edit(order: Order, words: Words) -> None:
    agent, steps = _opened(order, words)
    holder, index = _place(order, steps, words, "Which step?")
    keys = [*(key.rstrip("?") for key in SHAPES[holder[index]["type"]]), *COMMON[1:]]
    if not words:
        pick(order, "What should change?", ((key, key) for key in keys), "")
    if words.rest.startswith("{") or words.peek() == "type":
        holder[index] = _yaml(words.rest, "")
    else:
        key = one_of(order, "key", plain_key(words.take()), keys)
        field = Field(key, f"The new {key}", "text", f"{_HINTS.get(key, '')} “none” takes it away.".strip())
        text = order.form(f"Change {agent.title}", field, given={key: words.rest})[key]
        holder[index] = (
            holder[index] | {key: _value(key, text)}
            if tidy(text) != "none"
            else {name: value for name, value in holder[index].items() if name != key}
        )
    _save(order, agent, steps)


def _move(order: Order, words: Words) -> None:
    agent, steps = _opened(order, words)
    holder, index = _place(order, steps, words, "Which step?")
    words.skip("to")
    target, position = _place(order, steps, words, "To which place?", new=True)
    if any(each.get("steps") is target for _, each in walk([holder[index]])):
        raise RefusalError("A loop can't move into itself.")
    target.insert(position, holder.pop(index))
    _save(order, agent, steps)


def _remove(order: Order, words: Words) -> None:
    agent, steps = _opened(order, words)
    holder, index = _place(order, steps, words, "Which step?")
    del holder[index]
    _save(order, agent, steps)


def _test(order: Order, words: Words) -> None:
    agents = [each for each in lookup.known_agents(order) if each.steps]
    agent = lookup.agent_among(order, words, agents, text_follows=True) if words else lookup.agent(order, words, agents)
    lookup.managed_agent(order, Words(agent.slug))
    spot = order.typed_at if agent.channels else order.spot.in_private()  # A bound agent works only in its chats.
    if found := obstacle(order.roster, agent, order.person, spot.address, trigger="test"):
        raise RefusalError(
            f"{agent.title} is not open to you, so you can't test it." if found == "hidden" else explain(found, agent)
        )
    order.core.queue(
        order.tx, Task(f"test:{order.entry.id}", spot, order.person.id, agent.slug, words.rest, "test", "you tested it")
    )
    if order.spot.discreet and not agent.channels:
        order.say("The test runs in our direct chat.")
