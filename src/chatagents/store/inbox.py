"""Events, stored before they are acknowledged and kept open until their work is committed."""

import hashlib

import msgspec
from msgspec import Struct
from sqlalchemy import Integer, bindparam, delete, func, null, select, update

from chatagents.domain.events import Event, Message
from chatagents.store import conversations
from chatagents.store.tables import inbox
from chatagents.store.transaction import Statement, Tx, binds, to_json, upserting

_decode = msgspec.json.Decoder(Event).decode
_this = inbox.c.id == bindparam("entry")

_ADD = upserting(inbox, "key")
_OPEN = Statement(select(inbox).where(inbox.c.data.is_not(None)).order_by(inbox.c.id))
_IS_OPEN = Statement(select(inbox.c.id).where(_this, inbox.c.data.is_not(None)))
_COUNT_OPEN = Statement(
    select(func.count()).where(
        inbox.c.data.is_not(None), func.substr(inbox.c.key, 1, bindparam("size", type_=Integer)) == bindparam("start")
    )
)
_WAITING = Statement(select(func.count(), func.min(inbox.c.at)).where(inbox.c.data.is_not(None)))
_REPLACE = Statement(update(inbox).where(_this).values(binds("data")))
_CLOSE = Statement(update(inbox).where(_this, inbox.c.data.is_not(None)).values(data=null()))
_TAKE = Statement(update(inbox).where(inbox.c.key == bindparam("message")).values(binds("taken")))
_TAKEN = Statement(select(inbox.c.taken).where(inbox.c.key == bindparam("key")))
_PRUNE = Statement(delete(inbox).where(inbox.c.at < bindparam("before"), inbox.c.data.is_(None)))


class Entry(Struct, frozen=True):
    id: int
    conversation: int
    event: Event
    at: float
    recovered: bool = False
    """Found open at start-up, so its work may have begun."""


def add(tx: Tx, event: Event) -> Entry | None:
    """Return None if the event is a repeat."""
    conversation = conversations.find_or_add(tx, event.spot.address)
    data = to_json(event)
    entry = tx.value(_ADD, key=event.key, conversation_id=conversation, data=data, taken=None, at=tx.now)
    return entry and Entry(entry, conversation, event, tx.now)


def still_open(tx: Tx) -> list[Entry]:
    return [Entry(row.id, row.conversation_id, _decode(row.data), row.at, recovered=True) for row in tx.all(_OPEN)]


def is_open(tx: Tx, entry: int) -> bool:
    return bool(tx.first(_IS_OPEN, entry=entry))


def count_open(tx: Tx, key_start: str) -> int:
    return int(tx.value(_COUNT_OPEN, size=len(key_start), start=key_start))


def backlog(tx: Tx) -> tuple[int, float]:
    """How many are open, and the time of the oldest."""
    count, oldest = tx.first(_WAITING)
    return count, oldest or tx.now


def replace(tx: Tx, entry: Entry) -> None:
    tx.run(_REPLACE, entry=entry.id, data=to_json(entry.event))


def close(tx: Tx, entry: Entry) -> bool:
    """Return whether it was still open."""
    return bool(tx.run(_CLOSE, entry=entry.id))


def digest(message: Message) -> str:
    return hashlib.blake2b(message.text.encode(), digest_size=8).hexdigest()


def mark_taken(tx: Tx, message: Message) -> None:
    tx.run(_TAKE, message=message.revises or message.key, taken=digest(message))


def taken(tx: Tx, key: str) -> str | None:
    """The digest of the message as it was taken up; empty if it never was, None if it is not known."""
    row = tx.first(_TAKEN, key=key)
    return row and (row.taken or "")


def prune(tx: Tx, before: float) -> None:
    tx.run(_PRUNE, before=before)
