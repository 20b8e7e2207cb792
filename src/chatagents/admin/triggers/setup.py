"""What the commands for an agent's triggers have in common."""

from collections.abc import Sequence
from typing import Any

from chatagents.admin import lookup
from chatagents.admin.agents.changes import merged, propose
from chatagents.admin.words import Words, one_of
from chatagents.domain.agent import Agent
from chatagents.domain.fields import is_person
from chatagents.domain.triggers import Aim
from chatagents.orchestrator.desk import chat_name
from chatagents.orchestrator.order import Order


def verb_and_agent(order: Order, verbs: Sequence[str]) -> tuple[str, Agent, Words]:
    """The verb may stand before the agent or after it."""
    words = Words(order.command.rest)
    verb = words.take() if words.peek() in verbs and words.peek() not in order.roster.agents else ""
    agent = lookup.managed_agent(order, words)
    return verb or (one_of(order, "choice", words.take(), verbs) if words else ""), agent, words


def aim_here(order: Order, agent: Agent) -> dict[str, str | None]:
    """For whoever gives the command, in the chat where they typed it. An admin's is for a personal agent's owner."""
    if agent.audience == "personal" and agent.owner not in order.person.handles:
        return {"as": None, "to": None}
    return {"as": order.spot.speaker, "to": order.command.chat or None}


def change(order: Order, agent: Agent, key: str, value: Any) -> Agent:
    return propose(order, agent, merged(agent, {key: value}))


def whereabouts(order: Order, agent: Agent, aim: Aim) -> tuple[tuple[str, str], ...]:
    who, to = agent.aim_of(aim)
    return ("For", lookup.name_of(order, who)), ("In", "the direct chat" if is_person(to) else chat_name(order.tx, to))
