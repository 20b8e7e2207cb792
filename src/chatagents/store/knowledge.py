"""Documents and their passages. Which of them a search may see is decided here in SQL, from a `Shelf`."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    bindparam,
    column,
    delete,
    false,
    func,
    literal_column,
    null,
    or_,
    select,
    table,
    update,
)

from chatagents.domain.text import storable
from chatagents.store.tables import documents, passages
from chatagents.store.transaction import Row, Statement, Tx, binds, inserting

_this = documents.c.id == bindparam("document")
_FACTS = ("title", "source", "scope", "category", "topics", "public", "person_id", "stamp")
_ADD, _ADD_PASSAGE = (
    inserting(documents),
    Statement(passages.insert().values(binds("document_id", "heading", "body")).inline()),
)
_CHANGE = Statement(update(documents).where(_this).values(binds(*_FACTS)))
_DROP_PASSAGES = Statement(delete(passages).where(passages.c.document_id == bindparam("document")))
_DROP = Statement(delete(documents).where(_this))
_TEXT = Statement(
    select(passages.c.body)
    .where(passages.c.document_id == bindparam("document"))
    .order_by(passages.c.id)
    .limit(bindparam("most"))
)
_FROM_FOLDERS = Statement(select(documents).where(documents.c.stamp != ""))
_BY_SOURCE = Statement(
    select(documents).where(documents.c.scope == bindparam("scope"), documents.c.source == bindparam("source"))
)
_WITHOUT_VECTOR = Statement(
    select(passages.c.id, passages.c.heading, passages.c.body)
    .where(passages.c.vector.is_(None))
    .order_by(passages.c.id)
    .limit(bindparam("most"))
)
_COUNT_WITHOUT_VECTOR = Statement(select(func.count()).where(passages.c.vector.is_(None)))
_LAST_WITH_VECTOR = Statement(
    select(passages.c.id).where(passages.c.vector.is_not(None)).order_by(passages.c.id.desc()).limit(1)
)
_SET_VECTOR = Statement(update(passages).where(passages.c.id == bindparam("passage")).values(binds("vector")))
_FORGET_VECTORS = Statement(update(passages).values(vector=null()))
_VECTORS = Statement(
    select(passages.c.id, passages.c.document_id, passages.c.vector)
    .where(passages.c.id > bindparam("after"), passages.c.vector.is_not(None))
    .order_by(passages.c.id)
    .limit(bindparam("most"))
)
_RESCOPE = Statement(update(documents).where(documents.c.scope == bindparam("old")).values(scope=bindparam("new")))


class Document(Struct, frozen=True):
    title: str
    source: str
    scope: str
    category: str = ""
    topics: str = ""
    public: int = 0
    person_id: int | None = None
    stamp: str = ""
    """For one from a folder: what its file was like when it was read."""
    id: int = 0
    at: float = 0


class Shelf(Struct, frozen=True):
    """The documents in these scopes, narrowed to any of the categories or topics if there are some."""

    scopes: tuple[str, ...]
    categories: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    public_only: bool = False

    def conditions(self) -> list[ColumnElement[bool]]:
        about = func.lower(documents.c.title + " " + documents.c.topics)
        subjects = [documents.c.category == each for each in self.categories]
        subjects += [about.contains(each, autoescape=True) for each in self.topics]
        found = [or_(false(), *(documents.c.scope == each for each in self.scopes))]
        return found + ([or_(*subjects)] if subjects else []) + [documents.c.public == 1] * self.public_only


class Passage(Struct, frozen=True):
    id: int
    heading: str
    body: str
    document: int
    title: str
    source: str


def _document(row: Row) -> Document:
    return Document(**row._asdict())


def _facts(document: Document) -> dict[str, Any]:
    return {name: storable(value) if isinstance(value := getattr(document, name), str) else value for name in _FACTS}


def add(tx: Tx, document: Document) -> int:
    return int(tx.value(_ADD, at=tx.now, **_facts(document)))


def add_passages(tx: Tx, document: int, parts: Sequence[tuple[str, str]]) -> None:
    tx.each(
        _ADD_PASSAGE,
        ({"document_id": document, "heading": storable(heading), "body": storable(body)} for heading, body in parts),
    )


def change(tx: Tx, document: Document) -> None:
    tx.run(_CHANGE, document=document.id, **_facts(document))


def empty(tx: Tx, document: int) -> int:
    """Return how many passages it had."""
    return tx.run(_DROP_PASSAGES, document=document)


def drop(tx: Tx, document: int) -> None:
    tx.run(_DROP, document=document)


def by_source(tx: Tx, scope: str, source: str) -> Document | None:
    return next(map(_document, tx.all(_BY_SOURCE, scope=scope, source=source)), None)


def from_folders(tx: Tx) -> list[Document]:
    return list(map(_document, tx.all(_FROM_FOLDERS)))


def on(tx: Tx, shelf: Shelf, ids: Sequence[int]) -> list[Document]:
    """Those of these documents that are on the shelf."""
    query = select(documents).where(or_(false(), *(documents.c.id == each for each in ids)), *shelf.conditions())
    return list(map(_document, tx.all(Statement(query.order_by(documents.c.id)))))


def latest(tx: Tx, shelf: Shelf, skip: int, most: int) -> list[Document]:
    query = select(documents).where(*shelf.conditions()).order_by(documents.c.id.desc()).limit(most).offset(skip)
    return list(map(_document, tx.all(Statement(query))))


def ids_on(tx: Tx, shelf: Shelf) -> list[int]:
    return [row.id for row in tx.all(Statement(select(documents.c.id).where(*shelf.conditions())))]


def count_by_category(tx: Tx, shelf: Shelf) -> dict[str, int]:
    query = select(documents.c.category, func.count()).where(*shelf.conditions()).group_by(documents.c.category)
    return dict(tx.all(Statement(query)))


def opening(tx: Tx, document: int, most_passages: int) -> str:
    return "\n\n".join(row.body for row in tx.all(_TEXT, document=document, most=most_passages))


def matching(tx: Tx, shelf: Shelf, words: Sequence[str], most: int) -> list[int]:
    """The passages with any of these words, best first. The words are letters and digits only."""
    query = select(passages.c.id).join(documents).where(*shelf.conditions()).limit(most)
    if tx.dialect == "sqlite":
        index = table("passage_words", column("rowid"), column("rank"), column("passage_words"))
        found = index.c.passage_words.op("MATCH")(" OR ".join(f'"{word}"' for word in words))
        query = query.join(index, index.c.rowid == passages.c.id).where(found).order_by(index.c.rank)
    else:
        stored: ColumnElement[Any] = literal_column("passages.words")
        wanted = func.to_tsquery(literal_column("'english'"), " | ".join(f"'{word}'" for word in words))
        query = query.where(stored.op("@@")(wanted)).order_by(func.ts_rank(stored, wanted, 1).desc())
    return [row.id for row in tx.all(Statement(query))] if words else []


def passages_on(tx: Tx, shelf: Shelf, ids: Sequence[int]) -> list[Passage]:
    wanted = or_(false(), *(passages.c.id == each for each in ids))
    columns = (
        passages.c.id,
        passages.c.heading,
        passages.c.body,
        passages.c.document_id,
        documents.c.title,
        documents.c.source,
    )
    found = {
        row.id: Passage(*row)
        for row in tx.all(Statement(select(*columns).join(documents).where(wanted, *shelf.conditions())))
    }
    return [found[each] for each in ids if each in found]


def without_vector(tx: Tx, most: int) -> list[Row]:
    return tx.all(_WITHOUT_VECTOR, most=most)


def count_without_vector(tx: Tx) -> int:
    return int(tx.value(_COUNT_WITHOUT_VECTOR))


def last_with_vector(tx: Tx) -> int:
    return int(tx.value(_LAST_WITH_VECTOR) or 0)


def set_vectors(tx: Tx, vectors: dict[int, bytes]) -> None:
    tx.each(_SET_VECTOR, ({"passage": passage, "vector": vector} for passage, vector in vectors.items()))


def forget_vectors(tx: Tx) -> None:
    tx.run(_FORGET_VECTORS)


def vectors_after(tx: Tx, passage: int, most: int) -> list[Row]:
    return tx.all(_VECTORS, after=passage, most=most)


def rescope(tx: Tx, old: str, new: str) -> None:
    tx.run(_RESCOPE, old=old, new=new)
