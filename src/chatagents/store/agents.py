"""Agents and their immutable versions."""

import json
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, select, update

from chatagents.domain.agent import Agent
from chatagents.store.tables import agent_versions, agents
from chatagents.store.transaction import Row, Statement, Tx, binds, inserting, to_json, upserting

Fields = dict[str, Any]

_versions = select(agents.c.id, agents.c.slug, agents.c.file_data, agent_versions).join(agent_versions)

_CURRENT = Statement(_versions.where(agent_versions.c.version == agents.c.version).order_by(agents.c.slug))
_VERSION = Statement(
    _versions.where(agents.c.id == bindparam("agent"), agent_versions.c.version == bindparam("version"))
)
_BY_SLUG = Statement(_versions.where(agent_versions.c.version == agents.c.version, agents.c.slug == bindparam("slug")))
_HISTORY = Statement(
    select(agent_versions.c.version, agent_versions.c.author, agent_versions.c.note, agent_versions.c.at)
    .where(agent_versions.c.agent_id == bindparam("agent"))
    .order_by(agent_versions.c.version.desc())
)
_RENAME = Statement(update(agents).where(agents.c.id == bindparam("agent")).values(binds("slug", "file_data")))
_PUT = upserting(agents, "slug", update=lambda new: {"version": new.version})
_ADD_VERSION = inserting(agent_versions)
_SET_FILE = Statement(update(agents).where(agents.c.slug == bindparam("agent")).values(binds("file_data")))


class Stored(Struct, frozen=True):
    id: int
    slug: str
    version: int
    fields: Fields
    """Only what was set, as it was written."""
    file_fields: Fields | None

    def agent(self) -> Agent:
        return Agent.model_validate(self.fields | {"id": self.id, "slug": self.slug, "version": self.version})


def _stored(row: Row) -> Stored:
    return Stored(row.id, row.slug, row.version, json.loads(row.data), json.loads(row.file_data or "null"))


def current(tx: Tx) -> dict[str, Stored]:
    return {row.slug: _stored(row) for row in tx.all(_CURRENT)}


def by_slug(tx: Tx, slug: str) -> Stored | None:
    row = tx.first(_BY_SLUG, slug=slug)
    return row and _stored(row)


def history(tx: Tx, agent: int) -> list[Row]:
    """Each version's number, author, note and time, newest first."""
    return tx.all(_HISTORY, agent=agent)


def rename(tx: Tx, agent: int, slug: str) -> None:
    """This also cuts it off from its file."""
    tx.run(_RENAME, agent=agent, slug=slug, file_data=None)


def version(tx: Tx, agent: int, number: int) -> Agent:
    return _stored(tx.first(_VERSION, agent=agent, version=number)).agent()


def add_version(tx: Tx, slug: str, number: int, fields: Fields, author: str, note: str = "") -> int:
    agent: int = tx.value(_PUT, slug=slug, version=number, file_data=None)
    tx.run(
        _ADD_VERSION, agent_id=agent, version=number, data=to_json(fields), author=author, note=note or None, at=tx.now
    )
    return agent


def remember_file(tx: Tx, slug: str, fields: Fields) -> None:
    tx.run(_SET_FILE, agent=slug, file_data=to_json(fields))
