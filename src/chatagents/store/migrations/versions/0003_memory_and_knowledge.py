"""Memories, agents' files and work; documents, their passages and a full-text index."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
WITHOUT_VECTOR = sa.text("vector IS NULL")
FULL_TEXT = {
    "sqlite": (
        "CREATE VIRTUAL TABLE passage_words USING fts5(heading, body, content='passages', content_rowid='id', "
        "tokenize='porter unicode61 remove_diacritics 2')",
        "CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN "
        "INSERT INTO passage_words(rowid, heading, body) VALUES (new.id, new.heading, new.body); END",
        "CREATE TRIGGER passage_dropped AFTER DELETE ON passages BEGIN "
        "INSERT INTO passage_words(passage_words, rowid, heading, body) "
        "VALUES ('delete', old.id, old.heading, old.body); END",
    ),
    "postgresql": (
        "ALTER TABLE passages ADD COLUMN words tsvector "
        "GENERATED ALWAYS AS (to_tsvector('english', heading || ' ' || body)) STORED",
        "CREATE INDEX passage_words ON passages USING gin (words)",
    ),
}


def upgrade() -> None:
    op.create_table(
        "holdings",
        sa.Column("id", ID, primary_key=True),
        sa.Column("agent_id", ID, sa.ForeignKey("agents.id"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("scope", "kind", "name")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("size", "pinned")),
        sa.Column("person_id", ID, sa.ForeignKey("people.id"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_holdings_scope", "holdings", ["scope", "agent_id"])
    op.create_index("ix_holdings_person", "holdings", ["person_id", "kind"])
    op.create_table(
        "documents",
        sa.Column("id", ID, primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("title", "source", "scope", "category", "topics")),
        sa.Column("public", sa.Integer(), nullable=False),
        sa.Column("person_id", ID, sa.ForeignKey("people.id")),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_documents_source", "documents", ["scope", "source"])
    op.create_table(
        "passages",
        sa.Column("id", ID, primary_key=True),
        sa.Column("document_id", ID, sa.ForeignKey("documents.id"), nullable=False, index=True),
        sa.Column("heading", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary()),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_passages_new", "passages", ["id"], sqlite_where=WITHOUT_VECTOR, postgresql_where=WITHOUT_VECTOR)
    for statement in FULL_TEXT[op.get_bind().dialect.name]:
        op.execute(statement)
