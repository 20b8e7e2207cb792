"""Who may read a run."""

from collections.abc import Sequence

from chatagents.domain.people import Person
from chatagents.orchestrator.access import may_manage, may_see
from chatagents.orchestrator.roster import Roster
from chatagents.store import agents, entries, runs
from chatagents.store.transaction import Tx

SHARED = "shared_runs"


def may_open(roster: Roster, tx: Tx, person: Person, tree: Sequence[runs.Record]) -> bool:
    """`tree` is the run with its sub-agents' runs."""
    top = tree[0]
    if top.person == person.id or person.id in (entries.get(tx, SHARED, str(top.id)) or ()):
        return True
    # A request that was being routed, or was handed back, may have been meant for a personal agent.
    if top.status == "passed" or (top.assignment.routing and top.status != "answered"):
        return False
    for record in tree:
        then, now = agents.version(tx, record.agent, record.agent_version), roster.by_id[record.agent]
        about = roster.agent(record.assignment.subject[0]) if record.assignment.subject else None
        if "personal" in (then.audience, now.audience) or (
            now.is_system and (not about or about.audience == "personal")
        ):
            return False
        if not (may_manage(now, person) or may_see(now, person)):
            return False
    return person.rank == "admin" or (
        not top.assignment.spot.address.direct and may_manage(roster.by_id[top.agent], person)
    )
