"""Schedules, and whatever else is due at some time."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "triggers",
        sa.Column("id", ID, primary_key=True),
        sa.Column("agent_id", ID, sa.ForeignKey("agents.id"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "name", "who", "platform", "data")),
        sa.Column("due_at", sa.Double(), index=True),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_triggers_name", "triggers", ["agent_id", "kind", "name"])
    op.create_index("ix_triggers_person", "triggers", ["kind", "who"])
