"""`/run`: starts an agent by hand."""

from msgspec.structs import replace

from chatagents.admin import lookup
from chatagents.admin.screens import pick
from chatagents.admin.words import Words
from chatagents.domain.address import Spot
from chatagents.domain.agent import Agent
from chatagents.domain.events import Task
from chatagents.domain.files import Enclosed
from chatagents.domain.steps import Assignment
from chatagents.orchestrator.access import Obstacle, explain, may_manage, may_see, obstacle
from chatagents.orchestrator.desk import chat_name
from chatagents.orchestrator.order import Next, Order
from chatagents.orchestrator.requests import NO_INPUT, request_text
from chatagents.orchestrator.routing import Choice


def command(order: Order) -> Next:
    words, alone = Words(order.command.rest), order.spot.address.direct or order.spot.discreet
    known = [agent for agent in lookup.known_agents(order) if not agent.is_system]
    if not words:
        usable = [each for each in order.roster.specialists if each.status == "active" and may_see(each, order.person)]
        pick(
            order.privately(),
            "Run which agent?",
            ((each.label, each.slug) for each in usable),
            "No agent is open to you.",
        )
    agent = lookup.agent_among(
        order, words, known, [each for each in known if alone or each.audience == "everyone"], text_follows=True
    )
    enclosed = order.message.enclosed if order.message else None
    has_input = words.rest or (enclosed and enclosed.files)
    text = (
        request_text(order.message, words.rest, order.person) if order.message and has_input else words.rest or NO_INPUT
    )
    return start(order, agent, text, "manual", "you started it by hand", enclosed)


def start(order: Order, agent: Agent, text: str, trigger: str, reason: str, enclosed: Enclosed | None) -> Next:
    found = obstacle(order.roster, agent, order.person, order.spot.address, trigger=trigger)
    if found is None:
        return order.assign(
            Choice(agent, Assignment(order.spot, trigger, reason, enclosed=enclosed), chosen=True), text
        )
    return _start_elsewhere(
        order.privately(),
        agent,
        found,
        Task("", order.spot, order.person.id, agent.slug, text, trigger, reason, enclosed=enclosed),
    )


def _start_elsewhere(order: Order, agent: Agent, found: Obstacle, task: Task) -> Next:
    """Its owner or an admin can start a bound agent from anywhere, and it answers in a chat of its own."""
    main = order.core.voice.bots.main
    chats = [order.roster.latest(chat) for chat in agent.channels if chat.partition(":")[0] in main]
    if found != "bound_elsewhere" or not may_manage(agent, order.person) or not chats:
        why = "is archived" if agent.status == "archived" else "is not open to you, though you manage it"
        order.tell(f"{agent.title} {why}, so you can't run it." if found == "hidden" else explain(found, agent))
        return None
    if (chat := order.command.answers.get("chat", "" if chats[1:] else chats[0])) not in chats:
        again = {each: replace(order.command, answers=order.command.answers | {"chat": each}) for each in chats}
        order.say(
            f"In which chat should {agent.title} answer?", *((chat_name(order.tx, each), again[each]) for each in chats)
        )
        return None
    platform, _, chat_id = chat.partition(":")
    user = next((each.partition(":")[2] for each in order.person.handles if each.startswith(f"{platform}:")), "")

    def queue(order: Order, spot: Spot) -> None:
        order.core.queue(order.tx, replace(task, key=f"run:{order.entry.id}", spot=spot))
        order.say(f"{agent.title} is at work, and will answer in {chat_name(order.tx, chat)}.")

    return order.later(lambda: main[platform].locate(chat_id, user), queue)
