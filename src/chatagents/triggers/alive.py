"""The card of an agent that is alive: its last heartbeat, its cost so far, and Stop."""

import contextlib

from msgspec.structs import replace

from chatagents.domain.agent import Agent
from chatagents.domain.content import Card, Outgoing
from chatagents.domain.prompts import Prompt
from chatagents.domain.text import dollars
from chatagents.orchestrator.core import Core
from chatagents.orchestrator.order import Option, as_menu
from chatagents.store import outbox, prompts, triggers
from chatagents.store.transaction import Tx
from chatagents.store.triggers import Trigger
from chatagents.triggers.starting import BlockedError, post_of

CARD_LASTS, POST_ANEW_AFTER = 365 * 86400, 7 * 86400


def follow_definition(core: Core, tx: Tx, agent: Agent) -> None:
    row, aim = triggers.named(tx, agent.id, "alive"), agent.aim_of(agent.alive) if agent.alive else None
    if row and (row.who, row.to) != aim:
        triggers.drop(tx, row)
    if aim and not (row and (row.who, row.to) == aim):
        show(core, tx, Trigger(agent.id, "alive", "", *aim, began=tx.now))


def described(core: Core, tx: Tx, row: Trigger, *, with_cost: bool = True) -> tuple[Card, Option]:
    agent, beat = core.roster.by_id[row.agent], triggers.named(tx, row.agent, "heartbeat")
    last = max(row.last, beat.last if beat else 0)
    facts = {
        "Since": f"{core.local(row.began):%a %Y-%m-%d %H:%M}",
        "Last heartbeat": f"{core.local(last):%a %H:%M:%S}" if last else "none yet",
        "Events": str(row.count),
    } | ({"Cost so far": dollars(row.usd)} if with_cost else {})
    verb = "start" if row.paused else "stop"
    card = Card(title=f"{agent.label} is {'stopped' if row.paused else 'alive'}", facts=tuple(facts.items()))
    return card, (verb.capitalize(), f"/alive {agent.slug} {verb}")


def show(core: Core, tx: Tx, row: Trigger) -> None:
    """Save the row, and bring its card up to date."""
    with contextlib.suppress(BlockedError):
        _, person, spot = post_of(core, tx, core.roster.by_id[row.agent], row.who, row.to)
        card, option = described(core, tx, row, with_cost=spot.address.direct)
        card, menu = as_menu(card, [option])
        owner = core.roster.met(tx, person).id
        prompt = core.desk.file(tx, Prompt("", menu, card, owner, spot, tx.now, tx.now + CARD_LASTS))
        earlier, message, sent_at = row.card or ("", 0, 0)
        if found := prompts.get_open(tx, earlier):
            prompts.settle(tx, found, "withdrawn", None)
        message, sent_at = (message, sent_at) if tx.now < sent_at + POST_ANEW_AFTER else (0, tx.now)
        core.voice.send(tx, Outgoing(spot, prompt.card, rewrites=message, prompt=prompt.id))
        row = replace(row, card=(prompt.id, message or outbox.cards_of(tx, prompt.id)[0].id, sent_at))
    triggers.put(tx, row)


def note(core: Core, tx: Tx, agent: Agent, events: int = 0, usd: float = 0) -> None:
    if agent.alive and (row := triggers.named(tx, agent.id, "alive")):
        show(core, tx, replace(row, count=row.count + events, usd=row.usd + usd, last=tx.now if events else row.last))
