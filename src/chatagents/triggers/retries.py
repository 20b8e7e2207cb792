"""While every model is down, nobody is there to press Retry, so the service does."""

from msgspec.structs import replace

from chatagents.domain.events import Resume
from chatagents.domain.outcomes import Failed
from chatagents.orchestrator.core import Core, Visit
from chatagents.runtime.run import Run
from chatagents.store import inbox, runs, triggers
from chatagents.store.transaction import Tx
from chatagents.store.triggers import Trigger

SHORTEST_WAIT, LONGEST_WAIT, GIVE_UP_AFTER = 60, 900, 2 * 3600


def put_off(visit: Visit, run: Run, outcome: Failed) -> bool:
    """Return False if it has been tried for long enough, which its owner is then told."""
    tx, agent = visit.tx, run.current
    row = triggers.named(tx, agent.id, "retry", str(run.id))
    began = row.began if row else tx.now
    if (failing := tx.now - began) < GIVE_UP_AFTER:
        due = min(tx.now + min(max(failing, SHORTEST_WAIT), LONGEST_WAIT), began + GIVE_UP_AFTER)
        to, number = visit.spot.address.handle, row.id if row else 0
        triggers.put(tx, Trigger(agent.id, "retry", str(run.id), to=to, id=number, due=due, run=run.id, began=began))
        return True
    text = f"{agent.title} gave up on its {run.assignment.trigger} after two hours, as run {run.id}. {outcome.sentence}"
    owner = visit.core.roster.person_by_handle(tx, agent.owner) if agent.owner else run.person
    if owner.admitted and not (owner.id == run.person.id and visit.spot.address.direct):  # There, a card says it.
        visit.core.voice.tell_person(tx, owner, text)
    return False


def fire(core: Core, tx: Tx, row: Trigger) -> None:
    """The row stays, without a due time, until the run has ended some other way."""
    record, slug = runs.get(tx, row.run), core.roster.by_id[row.agent].slug
    cause, alive = record.assignment.cause, triggers.named(tx, row.agent, "alive")
    if cause and cause.alive and alive and alive.paused:
        triggers.drop(tx, row)
        return
    entry = core.queue(tx, Resume(f"retry:{row.run}:{row.due}", record.assignment.spot, row.run, unattended=slug))
    triggers.put(tx, replace(row, due=None, event=entry.id if entry else 0))


def prune(tx: Tx, agent: int) -> None:
    """Drop those whose run was stopped or refused."""
    for row in triggers.of_agent(tx, agent, "retry"):
        if row.due is None and not inbox.is_open(tx, row.event):
            triggers.drop(tx, row)


def forget(tx: Tx, run: Run) -> None:
    if row := triggers.named(tx, run.agent.id, "retry", str(run.id)):
        triggers.drop(tx, row)
