"""Chooses the agent for a message, without a model call whenever the choice is already clear."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from chatagents.domain.agent import Agent
from chatagents.domain.outcomes import HandedBack, Outcome, Routed
from chatagents.domain.people import Person
from chatagents.domain.steps import Assignment
from chatagents.orchestrator.access import is_private_in, obstacle
from chatagents.orchestrator.roster import Roster
from chatagents.runtime.tools.delegate import directory
from chatagents.runtime.tools.tool import Tool, Use, takes
from chatagents.store.routes import Route

BRIEFING = (
    "You are the front desk of a team of AI agents. When a specialist fits a request, pass it on. "
    "Otherwise answer it yourself, briefly and helpfully, and say so when you do not know."
)


@dataclass(frozen=True)
class Choice:
    agent: Agent
    assignment: Assignment
    chosen: bool = False
    """The person named the agent, now or at the start of this exchange."""


def is_candidate(roster: Roster, agent: Agent, person: Person, request: Assignment) -> bool:
    place = request.spot.address
    if agent.slug in request.passed_by or obstacle(roster, agent, person, place):
        return False
    return request.addressed or roster.bound_to(place).get(agent.slug) == "always"


def candidates(roster: Roster, person: Person, request: Assignment) -> list[Agent]:
    return [agent for agent in roster.specialists if is_candidate(roster, agent, person, request)]


def give_to(
    roster: Roster, agent: Agent, person: Person, request: Assignment, reason: str, chosen: bool = False
) -> Choice:
    # A bound chat has no Orchestrator to fall back on, so its last agent must keep the request.
    last_in_chat = roster.is_taken(request.spot.address) and len(candidates(roster, person, request)) < 2
    may_hand_back = agent is not roster.orchestrator and not last_in_chat
    assignment = replace(request, reason=reason, routing=False, muted=False, may_hand_back=may_hand_back)
    return Choice(agent, assignment, chosen)


def choose(
    roster: Roster, person: Person, request: Assignment, sticky: Route | None = None, replied_to: str | None = None
) -> Choice | None:
    """None means that the chat is bound, and none of its agents may take this."""
    for slug, reason in (
        (replied_to, "you replied to it"),
        (sticky and sticky.agent, "you were already talking to it"),
    ):
        agent = roster.agents.get(slug or "")
        chosen = bool(sticky and sticky.agent == slug and sticky.chosen)
        # A workflow has no talk to go on with, and would start again.
        if (
            agent
            and (chosen or not (agent is roster.orchestrator or agent.steps))
            and is_candidate(roster, agent, person, request)
        ):
            return give_to(roster, agent, person, request, reason, chosen)
    eligible, place = candidates(roster, person, request), request.spot.address
    if len(eligible) < 2:
        only = "it is bound to this chat" if roster.is_taken(place) else "it is the only specialist open to you here"
        return (
            give_to(roster, eligible[0], person, request, only) if eligible else when_unrouted(roster, person, request)
        )
    # It must not speak in a bound chat, nor in front of others while it knows of private agents.
    muted = any(agent.channels or is_private_in(agent, place) for agent in eligible)
    # Nor does choosing need whole files, or the Orchestrator's own leave to act on speech.
    if enclosed := request.enclosed:
        muted |= bool(enclosed.files) or (enclosed.spoken and roster.orchestrator.voice != "on")
    routing = replace(request, reason="no specialist fitted", routing=True, muted=muted, may_hand_back=False)
    return Choice(roster.orchestrator, routing)


def when_unrouted(roster: Roster, person: Person, request: Assignment) -> Choice | None:
    if not roster.is_taken(request.spot.address):
        return give_to(roster, roster.orchestrator, person, request, "no specialist fitted")
    bound = candidates(roster, person, request)
    return give_to(roster, bound[0], person, request, "it is bound to this chat") if bound else None


def routing_guidance(agents: Sequence[Agent]) -> str:
    examples = [f'- "{example}" is for {agent.slug}' for agent in agents for example in agent.examples[:3]]
    return "\n".join(
        [
            "If one of these specialists fits the latest message, call route_to and write nothing else.",
            directory(agents),
            *(["For example:", *examples] if examples else []),
        ]
    )


def route_to(agents: Sequence[Agent]) -> Tool:
    async def route(use: Use) -> Outcome:
        return Routed(use.arguments["agent"])

    schema = takes(agent={"type": "string", "enum": [agent.slug for agent in agents]})
    return Tool("route_to", "Pass the request to the specialist that should answer it.", schema, route)


async def _hand_back(use: Use) -> Outcome:
    return HandedBack()


HAND_BACK = Tool(
    "hand_back",
    "Give the latest message to another agent because it is not your business.",
    takes(reason={"type": "string"}, optional=("reason",)),
    _hand_back,
)
