"""The one path by which a rule of the workspace changes: stored, audited, and in force from the commit."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from chatagents.domain.content import Card
from chatagents.domain.events import Resume
from chatagents.domain.text import counted, one_line
from chatagents.orchestrator.order import Option, Order, RefusalError, T
from chatagents.settings.document import explained, located
from chatagents.settings.rules import OVERRIDES
from chatagents.store import entries, runs

DELETED = object()
"""As a value: take away what the settings file defines. None only takes back what the chat has set."""


def set_rule(order: Order, kind: str, name: str, value: Any, **shown: object) -> None:
    """`shown` is what the audit log gets in place of the value."""
    plain = None if value is DELETED else value
    if value is None:
        entries.drop(order.tx, kind, name)
    else:
        entry = {"value": plain, "basis": order.rules.basis(kind, name)} if kind in OVERRIDES else plain
        entries.put(order.tx, kind, name, entry)
    order.record("rule_changed", kind=kind, name=name, **(shown or {"value": plain}))
    order.roster.reload_rules(order.tx)


def propose_rule(order: Order, kind: str, name: str, value: Any, card: Card, done: str, *options: Option) -> None:
    was = entries.get(order.tx, kind, name)
    if value == (was["value"] if was and kind in OVERRIDES else was) and (value is not None or was is None):
        raise RefusalError("That would change nothing.")
    order.confirm(card, (kind, name, was, "deleted" if value is DELETED else value))
    set_rule(order, kind, name, value)
    order.say(done, *options)


def store_secret(order: Order, name: str, sealed: str, hosts: Sequence[str]) -> None:
    set_rule(order, "secrets", name, {"sealed": sealed, "hosts": hosts}, hosts=hosts)


def refuse_if_used(what: str, users: Sequence[str]) -> None:
    if users:
        raise RefusalError(f"{what} is still used by {', '.join(sorted(set(users))[:20])}. Change that first.")


def checked(validate: Callable[[Any], T], value: Any, field: str = "") -> T:
    try:
        return validate(value)
    except ValidationError as failure:
        raise RefusalError(one_line(located(*explained(failure.errors()[0])), 400), field=field) from None


def pause(order: Order) -> None:
    if entries.get(order.tx, "pause", ""):
        raise RefusalError("All agents are paused already. `/resume` lets them go on.")
    set_rule(order, "pause", "", True)
    text = (
        f"{order.person.name} has paused all agents. "
        "Each run stops after the step that it is on, and new requests are kept."
    )
    _tell_every_admin(order, f"{text} `/resume` lets them go on.")


def resume(order: Order) -> None:
    if not entries.get(order.tx, "pause", ""):
        raise RefusalError("Nothing is paused.")
    set_rule(order, "pause", "", None)
    held = runs.paused(order.tx)
    for run in held:
        order.core.queue(order.tx, Resume(f"resume:{order.entry.id}:{run.id}", run.assignment.spot, run.id))
    _tell_every_admin(
        order, f"{order.person.name} has resumed all agents. Going on with {counted(len(held), 'request')}."
    )


def _tell_every_admin(order: Order, text: str) -> None:
    order.say(text)
    order.core.voice.tell_admins(order.tx, text, besides=order.person)
