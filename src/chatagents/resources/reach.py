"""Whose memories, files and documents a run may draw on. It follows from who asks, and from who else can read."""

from chatagents.domain import scopes
from chatagents.domain.address import Address
from chatagents.domain.agent import Agent
from chatagents.domain.people import Person
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.store.knowledge import Shelf


def own_scope(run: Run) -> str:
    return scopes.of_place(run.person, run.assignment.spot.address)


def held_in(run: Run) -> tuple[str, str]:
    return own_scope(run), scopes.AGENT_WIDE


def shelf_for(agent: Agent, person: Person, owner: Person | None, place: Address, exposed: bool) -> Shelf:
    """The documents in the agent's scope, before its filters."""
    # In a shared chat the readers are not known, unless an admin has bound a team's own agent to it.
    teams = person.teams if place.direct or (agent.team and agent.channels) else frozenset()
    teams &= {agent.team} if agent.team else teams
    teams &= owner.teams if owner and owner.rank != "admin" else teams
    found = [scopes.of_place(person, place)]
    if agent.knowledge_scope != "personal" and not (owner and owner.standing == "removed"):
        found += map(scopes.of_team, sorted(teams))
        found += [scopes.COMPANY] * (agent.knowledge_scope == "company")
    return Shelf(tuple(found), public_only=exposed)


def filtered(shelf: Shelf, agent: Agent) -> Shelf:
    return Shelf(shelf.scopes, agent.knowledge.categories, agent.knowledge.topics, shelf.public_only)


async def shelf_of(run: Run, stage: Stage) -> Shelf:
    agent = stage.current(run.agent)
    return shelf_for(agent, run.person, await stage.owner(agent), run.assignment.spot.address, stage.is_exposed(run))
