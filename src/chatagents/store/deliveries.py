"""Outgoing webhooks. They wait in the outbox under a state of their own, with `at` as the time of the next try."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import bindparam, delete, select, update

from chatagents.store.tables import outbox
from chatagents.store.transaction import Statement, Tx, binds, inserting, to_json

_STATE = "webhook"


class Delivery(Struct, frozen=True):
    agent: int
    key: str
    body: str
    tries: int = 0
    id: int = 0
    due: float = 0


_decode = msgspec.json.Decoder(Delivery).decode
_this = outbox.c.id == bindparam("item")
_ADD = inserting(outbox)
_NEXT = Statement(select(outbox).where(outbox.c.state == _STATE).order_by(outbox.c.at).limit(bindparam("most")))
_POSTPONE = Statement(update(outbox).where(_this).values(binds("at", "data")))
_DROP = Statement(delete(outbox).where(_this))


def add(tx: Tx, delivery: Delivery) -> None:
    unused = dict.fromkeys(("ref", "event_id", "prompt_id", "agent"))
    tx.value(_ADD, room="", state=_STATE, data=to_json(delivery), parts_sent=0, at=tx.now, **unused)


def soonest(tx: Tx, most: int) -> list[Delivery]:
    return [replace(_decode(row.data), id=row.id, due=row.at) for row in tx.all(_NEXT, most=most)]


def postpone(tx: Tx, delivery: Delivery, seconds: float) -> None:
    tx.run(_POSTPONE, item=delivery.id, at=tx.now + seconds, data=to_json(replace(delivery, tries=delivery.tries + 1)))


def drop(tx: Tx, delivery: Delivery) -> None:
    tx.run(_DROP, item=delivery.id)
