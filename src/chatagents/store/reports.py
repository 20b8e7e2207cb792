"""Lists and sums of runs. These can read many rows, so they belong in `Database.read`."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import BigInteger, ColumnElement, case, cast, func, literal, or_, select

from chatagents.store.runs import Record, record_from
from chatagents.store.tables import runs
from chatagents.store.transaction import Statement, Tx

QUARTER_HOUR = 900
"""Every time zone's day begins on one."""


class Scope(Struct, frozen=True):
    """Which runs count: one agent's if it is named, and otherwise all that are not a sub-agent's."""

    agent: int | None = None
    person: int | None = None
    """Only this person's, and those of `owned`."""
    owned: Sequence[int] = ()

    def conditions(self) -> list[ColumnElement[bool]]:
        found = [runs.c.root_id.is_(None) if self.agent is None else runs.c.agent_id == self.agent]
        if self.person is not None:
            found.append(or_(runs.c.person_id == self.person, *(runs.c.agent_id == each for each in self.owned)))
        return found


class Sum(Struct):
    runs: int = 0
    answered: int = 0
    failed: int = 0
    seconds: float = 0
    """Of the answered ones."""
    tokens: int = 0
    usd: float = 0
    unpriced: int = 0

    def add(self, other: "Sum") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


def latest(tx: Tx, scope: Scope, status: str | None, skip: int, most: int) -> list[Record]:
    wanted = runs.c.status == status if status else runs.c.status != "passed"
    query = select(runs).where(wanted, *scope.conditions()).order_by(runs.c.id.desc()).limit(most).offset(skip)
    return [record_from(row) for row in tx.all(Statement(query))]


def sums(tx: Tx, scope: Scope, since: float, resets: dict[int, float], by: str) -> list[tuple[int, int, Sum]]:
    """Each is an agent, a person or the start of a quarter hour (as `by` says), and the sum of their runs."""

    def total(value: Any, *statuses: str) -> ColumnElement[Any]:
        return func.sum(case((or_(*(runs.c.status == each for each in statuses)), value), else_=0))

    quarter = cast(runs.c.started_at, BigInteger) // QUARTER_HOUR
    key = {"person": runs.c.person_id, "time": quarter}.get(by, literal(0)).label("key")
    counted = runs.c.started_at >= (case(resets, value=runs.c.agent_id, else_=0) if resets else 0)
    query = (
        select(
            runs.c.agent_id,
            key,
            func.count() - total(1, "passed"),
            total(1, "answered"),
            total(1, "failed", "out_of_budget"),
            total(runs.c.seconds, "answered"),
            func.sum(runs.c.input_tokens + runs.c.output_tokens),
            func.sum(runs.c.usd),
            func.sum(runs.c.unpriced_tokens),
        )
        .where(runs.c.started_at >= since, counted, *scope.conditions())
        .group_by(runs.c.agent_id, "key")
    )
    return [
        (
            agent,
            key * (QUARTER_HOUR if by == "time" else 1),
            Sum(int(n), int(ok), int(bad), took, int(tokens), usd, int(unpriced)),
        )
        for agent, key, n, ok, bad, took, tokens, usd, unpriced in tx.all(Statement(query))
    ]
