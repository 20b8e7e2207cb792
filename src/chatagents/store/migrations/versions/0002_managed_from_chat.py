"""What is set from chat, linked people, notes on versions, and spending by agent and person."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "entries",
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("data", sa.Text(), nullable=False),
    )
    op.add_column("people", sa.Column("merged_into", ID))
    op.add_column("agent_versions", sa.Column("note", sa.Text()))

    op.add_column("runs", sa.Column("seconds", sa.Double(), nullable=False, server_default="0"))
    op.execute("UPDATE runs SET seconds = updated_at - started_at")
    op.create_index("ix_runs_person", "runs", ["person_id", "id"])
    op.create_index("ix_runs_agent", "runs", ["agent_id", "id"])
    op.create_index("ix_runs_started", "runs", ["started_at"])

    days = op.get_bind().execute(sa.text("SELECT day, usd, unpriced_tokens FROM spending")).mappings().all()
    op.drop_table("spending")
    spending = op.create_table(
        "spending",
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("scope", sa.Text(), primary_key=True),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger(), nullable=False),
    )
    op.bulk_insert(spending, [{**day, "scope": "workspace"} for day in days])
