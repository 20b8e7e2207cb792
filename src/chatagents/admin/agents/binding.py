"""Ties agents to chats, and opens those to guests."""

import contextlib
from typing import get_args

from chatagents.admin import lookup
from chatagents.admin.agents.changes import merged, propose
from chatagents.admin.screens import Row, pick, show_list
from chatagents.admin.words import Words, amended, one_of
from chatagents.admin.workspace.rulebook import set_rule
from chatagents.domain.agent import Agent, Mode
from chatagents.domain.content import Card
from chatagents.domain.fields import as_handle
from chatagents.domain.text import dollars
from chatagents.orchestrator.desk import CHAT_NAMES, chat_name
from chatagents.orchestrator.order import Order, RefusalError
from chatagents.store import entries

MODES: tuple[str, ...] = get_args(get_args(Mode)[0])
_MEANING = {
    "mention": "It will answer when someone mentions me or replies to me.",
    "always": "It will answer every message.",
    "passive": "Messages will never start it; only runs by hand will post there.",
}


def bind(order: Order) -> None:
    chat, words = _chat_and_words(order, "/bind NAME")
    if not words:
        _pick_privately(order, chat, [each for each in order.roster.specialists if each.status != "archived"])
    agent = lookup.agent_among(order, words, lookup.known_agents(order), _nameable(order))
    mode = one_of(order, "mode", words.take() or "mention", MODES)
    order = _fit_for(amended(order, rest=f"{agent.slug} {mode} {chat}"), agent)
    others = dict.fromkeys(_spellings(order, agent, chat))
    notes = [_MEANING[mode], *["Only its owner will get answers there."] * (agent.audience == "personal")]
    notes += ["The Orchestrator and unbound agents will no longer answer there."] * (not _bound(order, chat))
    propose(
        order,
        agent,
        merged(agent, {"channels": others | {chat: mode}}),
        notes=notes,
        done=f"{agent.title} is bound to {chat_name(order.tx, chat)}.",
    )


def unbind(order: Order) -> None:
    if not (order.command.chat or ":" in order.command.rest):
        named = [lookup.agent(order, Words(order.command.rest))] if order.command.rest else order.roster.specialists
        options = (
            (f"{each.title} in {chat_name(order.tx, chat)}", f"/unbind {each.slug} {chat}")
            for each in named
            for chat in each.channels
        )
        show_list(order, "Which binding should end?", [Row("", option) for option in options], "There is none.")
        return
    chat, words = _chat_and_words(order, "/unbind")
    if not (bound := _bound(order, chat)):
        raise RefusalError("No agent is bound to that chat.")
    if not words and bound[1:]:
        _pick_privately(order, chat, bound)
    agent = lookup.agent_among(order, words, bound) if words else bound[0]
    order = _fit_for(amended(order, rest=f"{agent.slug} {chat}"), agent)
    closes = [] if bound[1:] else _open_as(order, chat)
    notes = ["The chat will be closed to guests."] * bool(closes)
    propose(
        order,
        agent,
        merged(agent, {"channels": dict.fromkeys(_spellings(order, agent, chat))}),
        notes=notes,
        done=f"{agent.title} has left {chat_name(order.tx, chat)}.",
    )
    for spelling in closes:
        set_rule(order, "open_chats", spelling, None)


def guests(order: Order) -> None:
    chat, words = _chat_and_words(order, "/guests on")
    is_open, name = bool(_open_as(order, chat)), chat_name(order.tx, chat)
    if not words:
        state = f"{name} is {'open' if is_open else 'closed'} to guests."
        order.say(state, ("Close it", f"/guests off {chat}") if is_open else ("Open it", f"/guests on {chat}"))
        return
    opens = {"open": "on", "close": "off"}.get(typed := words.take()) or one_of(order, "choice", typed, ("on", "off"))
    if (opens == "on") == is_open:
        raise RefusalError(f"{name} is already {'open' if is_open else 'closed'} to guests.")
    if not (bound := _bound(order, chat)) and not is_open:
        raise RefusalError("Guests reach only a chat's own agent, and this chat has none. `/bind` gives it one.")
    order = amended(order, rest=f"{opens} {chat}")
    text = (
        f"Anyone in it will reach {', '.join(agent.title for agent in bound)}, there only, for up to "
        f"{dollars(order.core.limits.guest_day_usd)} each a day. Only tools marked public will work there, "
        "approvals will go to approvers or admins, and the agent can call in a person."
    )
    states = "now open → after closed" if is_open else "now closed → after open"
    card = Card("" if is_open else text, f"{'Close' if is_open else 'Open'} {name} to guests?", (("guests", states),))
    order.confirm(card, (chat, is_open, [agent.id for agent in bound]))
    for spelling in _open_as(order, chat) or [chat]:
        set_rule(order, "open_chats", spelling, None if is_open else True)
    order.say(f"{name} is now {'closed' if is_open else 'open'} to guests.")


def _chat_and_words(order: Order, usage: str) -> tuple[str, Words]:
    """The chat that the last word names, or else the one in which the command was typed."""
    before, _, last = f" {order.command.rest}".rpartition(" ")
    with contextlib.suppress(ValueError):
        return order.roster.latest(as_handle(last)), Words(before)
    if not (chat := order.command.chat):
        raise RefusalError(
            f"Type `{usage}` in the group or channel, or add that chat's id, which `/whoami` shows there."
        )
    if order.message and order.message.chat_name:
        entries.put(order.tx, CHAT_NAMES, chat, order.message.chat_name)
    return order.roster.latest(chat), Words(order.command.rest)


def _fit_for(order: Order, agent: Agent) -> Order:
    """The chat itself sees the change only if everyone in it may know of the agent."""
    return order if agent.audience == "everyone" and not order.roster.is_exposed(order.spot) else order.privately()


def _pick_privately(order: Order, chat: str, agents: list[Agent]) -> None:
    pick(
        order.privately(),
        "Which agent?",
        ((each.label, f"{each.slug} {chat}") for each in agents),
        "There is no agent yet.",
    )


def _nameable(order: Order) -> list[Agent]:
    alone = order.spot.address.direct or order.spot.discreet
    return [agent for agent in order.roster.specialists if alone or agent.audience == "everyone"]


def _bound(order: Order, chat: str) -> list[Agent]:
    return [
        agent for agent in order.roster.specialists if agent.status != "archived" and _spellings(order, agent, chat)
    ]


def _spellings(order: Order, agent: Agent, chat: str) -> list[str]:
    """A chat that has moved may still be written by its old id."""
    return [each for each in agent.channels if order.roster.latest(each) == chat]


def _open_as(order: Order, chat: str) -> list[str]:
    return [each for each in order.rules.open_chats if order.roster.latest(each) == chat]
