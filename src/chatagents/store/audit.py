"""The append-only log of changes, decisions and refusals."""

from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import and_, bindparam, func, select

from chatagents.store.tables import audit, people
from chatagents.store.transaction import Statement, Tx, inserting, to_json

MOST_WORDS = 4

_ADD = inserting(audit)
_searched = func.lower(audit.c.action + " " + func.coalesce(people.c.name, "") + " " + audit.c.data)
_LATEST = Statement(
    select(audit, people.c.name)
    .outerjoin(people)
    .where(and_(*(_searched.like(bindparam(f"word{number}"), escape="!") for number in range(MOST_WORDS))))
    .order_by(audit.c.id.desc())
    .limit(bindparam("most"))
    .offset(bindparam("skip"))
)


class Line(Struct, frozen=True):
    id: int
    at: float
    actor: str
    action: str
    details: dict[str, Any]


def record(tx: Tx, action: str, *, actor: int | None, **details: object) -> None:
    tx.value(_ADD, at=tx.now, person_id=actor, action=action, data=to_json(details))


def latest(tx: Tx, words: list[str], skip: int, most: int) -> list[Line]:
    """Those that hold every word, newest first."""
    literal = [word.lower().replace("!", "!!").replace("%", "!%").replace("_", "!_") for word in words]
    patterns = {f"word{n}": f"%{word}%" for n, word in enumerate([*literal, *[""] * MOST_WORDS][:MOST_WORDS])}
    rows = tx.all(_LATEST, skip=skip, most=most, **patterns)
    return [Line(row.id, row.at, row.name or "", row.action, msgspec.json.decode(row.data)) for row in rows]
