"""What the workspace, each agent and each person has spent on each day."""

from collections.abc import Iterable

from sqlalchemy import bindparam, delete, select

from chatagents.domain.steps import Usage
from chatagents.store.tables import spending
from chatagents.store.transaction import Statement, Tx, upserting

_ADD = upserting(
    spending,
    "day",
    "scope",
    update=lambda new: {name: spending.c[name] + new[name] for name in ("usd", "unpriced_tokens")},
)
_SINCE = Statement(select(spending).where(spending.c.day >= bindparam("since")))
_TAKE = Statement(delete(spending).where(spending.c.scope == bindparam("old")).returning(spending))


def add(tx: Tx, day: str, scopes: Iterable[str], usage: Usage) -> None:
    tx.each(_ADD, ({"day": day, "scope": each, "usd": usage.usd, "unpriced_tokens": usage.unpriced} for each in scopes))


def since(tx: Tx, day: str) -> list[tuple[str, str, Usage]]:
    """Each is a day, a scope and what it spent."""
    return [(row.day, row.scope, Usage(usd=row.usd, unpriced=row.unpriced_tokens)) for row in tx.all(_SINCE, since=day)]


def move(tx: Tx, old: str, new: str) -> None:
    for row in tx.all(_TAKE, old=old):
        add(tx, row.day, [new], Usage(usd=row.usd, unpriced=row.unpriced_tokens))
