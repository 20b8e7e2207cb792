"""What happens because time has passed. It sleeps until something is due, and never polls."""

from chatagents.orchestrator.core import Core
from chatagents.runtime import alerts
from chatagents.store import conversations, files, inbox, outbox, prompts, routes
from chatagents.store.database import Database
from chatagents.store.transaction import Tx

DAY = 86400
# Platforms repeat an event for a day at most; the rest of the time lets edits and replies find their message.
KEEP_FOR = 30 * DAY


async def keep_time(database: Database, core: Core) -> None:
    tidy_at = 0.0
    while True:
        core.desk.opened.clear()
        if database.clock.now() >= tidy_at:
            await database.insist(_tidy)
            tidy_at = database.clock.now() + DAY
        due = await database.insist(core.decisions.attend_to_due)
        await database.clock.wait(core.desk.opened, min(due or tidy_at, tidy_at))


def _tidy(tx: Tx) -> None:
    for table in (inbox, outbox, routes, files):
        table.prune(tx, tx.now - KEEP_FOR)
    conversations.prune(tx)
    prompts.prune(tx)
    alerts.prune(tx, tx.now - 2 * KEEP_FOR)
