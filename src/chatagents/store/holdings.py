"""What an agent holds for a person, a chat or everyone: memories, files, and work or reports left for it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, case, delete, func, select, update

from chatagents.domain.text import shorten, storable
from chatagents.store.tables import holdings
from chatagents.store.transaction import Statement, Tx, binds, inserting

Kind = Literal["memory", "file", "work", "report"]
LONGEST_REPORT, MOST_REPORTS = 3000, 500

_this = holdings.c.id == bindparam("holding")
_of_agent = holdings.c.agent_id == bindparam("agent")
_in_scopes = holdings.c.scope.in_([bindparam("own"), bindparam("wide")])
_outline = select(
    *(holdings.c[name] for name in ("id", "agent_id", "scope", "kind", "name")),
    case((holdings.c.kind == "file", ""), else_=holdings.c.body).label("text"),
    *(holdings.c[name] for name in ("size", "pinned", "person_id", "at")),
).order_by(holdings.c.id)

_ADD = inserting(holdings)
_GET = Statement(_outline.where(_this))
_OF_AGENT = Statement(_outline.where(_of_agent, _in_scopes))
_IN_SCOPE = Statement(_outline.where(holdings.c.scope == bindparam("scope"), holdings.c.kind == bindparam("kind")))
_WORK_OF = Statement(_outline.where(holdings.c.person_id == bindparam("person"), holdings.c.kind == "work"))
_WORK_FOR = Statement(_outline.where(_of_agent, holdings.c.kind == "work"))
_BODY = Statement(select(holdings.c.body).where(_this))
_HOLDERS = Statement(select(holdings.c.agent_id).where(holdings.c.kind != "file").group_by(holdings.c.agent_id))
_CHANGE = Statement(update(holdings).where(_this).values(binds("body", "size", "pinned")))
_DROP = Statement(delete(holdings).where(_this))
_DROP_ALL = Statement(delete(holdings).where(_of_agent))
_RESCOPE = Statement(
    update(holdings)
    .where(
        holdings.c.scope == bindparam("old"),
        func.coalesce(bindparam("agent", type_=holdings.c.agent_id.type), holdings.c.agent_id) == holdings.c.agent_id,
    )
    .values(scope=bindparam("new"))
)


class Holding(Struct, frozen=True):
    id: int
    agent: int
    scope: str
    kind: Kind
    name: str
    """A file's path, or the agent that left the work."""
    text: str
    """Empty for a file."""
    size: int
    pinned: int
    person: int
    at: float


def add(tx: Tx, agent: int, scope: str, kind: Kind, name: str, body: str, person: int) -> int:
    values = {"name": name, "body": storable(body), "size": len(body), "pinned": 0, "person_id": person, "at": tx.now}
    return int(tx.value(_ADD, agent_id=agent, scope=scope, kind=kind, **values))


def add_report(tx: Tx, agent: int, scope: str, author: str, text: str, person: int) -> None:
    add(tx, agent, scope, "report", author, shorten(text, LONGEST_REPORT), person)
    for old in of_agent(tx, agent, [scope], "report")[:-MOST_REPORTS]:
        drop(tx, old)


def get(tx: Tx, holding: int) -> Holding | None:
    return next((Holding(*row) for row in tx.all(_GET, holding=holding)), None)


def of_agent(tx: Tx, agent: int, scopes: Sequence[str], *kinds: Kind) -> list[Holding]:
    """In one or two scopes, oldest first."""
    rows = tx.all(_OF_AGENT, agent=agent, own=scopes[0], wide=scopes[-1]) if scopes else []
    return [Holding(*row) for row in rows if row.kind in kinds]


def in_scope(tx: Tx, scope: str, kind: Kind) -> list[Holding]:
    return [Holding(*row) for row in tx.all(_IN_SCOPE, scope=scope, kind=kind)]


def work_of(tx: Tx, person: int) -> list[Holding]:
    return [Holding(*row) for row in tx.all(_WORK_OF, person=person)]


def work_for(tx: Tx, agent: int) -> list[Holding]:
    return [Holding(*row) for row in tx.all(_WORK_FOR, agent=agent)]


def body(tx: Tx, holding: Holding) -> str:
    return str(tx.value(_BODY, holding=holding.id) or "")


def holders(tx: Tx) -> set[int]:
    """The agents with a memory or with work."""
    return {row.agent_id for row in tx.all(_HOLDERS)}


def change(tx: Tx, holding: Holding, text: str, pinned: bool) -> None:
    tx.run(_CHANGE, holding=holding.id, body=storable(text), size=len(text), pinned=int(pinned))


def drop(tx: Tx, holding: Holding) -> None:
    tx.run(_DROP, holding=holding.id)


def drop_all(tx: Tx, agent: int) -> None:
    tx.run(_DROP_ALL, agent=agent)


def rescope(tx: Tx, old: str, new: str, agent: int | None = None) -> None:
    tx.run(_RESCOPE, old=old, new=new, agent=agent)
