"""`/inbox`: agents' reports, and work that agents left for each other during this person's requests."""

from chatagents.admin.screens import Row, show_list
from chatagents.admin.words import Words, dispatch
from chatagents.domain import scopes
from chatagents.domain.content import Card
from chatagents.domain.events import Task
from chatagents.domain.text import duration_words
from chatagents.orchestrator.access import explain, keeps_shared, obstacle
from chatagents.orchestrator.desk import chat_name
from chatagents.orchestrator.order import Next, Order, RefusalError
from chatagents.store import holdings
from chatagents.store.holdings import Holding


def command(order: Order) -> Next:
    return dispatch(
        order,
        {"list": _list_work, "show": _show_work, "run": _run_work, "dismiss delete": _dismiss},
        _list_work,
        _show_work,
    )


def _items(order: Order) -> list[Holding]:
    """Besides their own, the reports that wait for an agent that they keep."""
    waiting = holdings.in_scope(order.tx, scopes.AGENT_WIDE, "report")
    return [
        *holdings.in_scope(order.tx, scopes.of_person(order.person.id), "report")[::-1],
        *(each for each in waiting[::-1] if keeps_shared(order.roster.by_id[each.agent], order.person)),
        *holdings.work_of(order.tx, order.person.id),
    ]


def _work_line(order: Order, item: Holding) -> str:
    place = f" in {chat_name(order.tx, item.scope.partition(':')[2])}" if item.scope.startswith("chat:") else ""
    age = duration_words(order.tx.now - item.at)
    is_theirs = item.kind == "report" and item.scope != scopes.AGENT_WIDE
    return (
        f"{item.id}. For {'you' if is_theirs else order.roster.by_id[item.agent].title}{place}, "
        f"from {item.name}, {age} ago: {item.text}"
    )


def _list_work(order: Order, words: Words) -> None:
    rows = [Row(_work_line(order, each), (f"#{each.id}", f"/inbox show {each.id}")) for each in _items(order)]
    show_list(order, "Inbox", rows, "No agent has left a report or any work.")


def _work(order: Order, words: Words) -> Holding:
    if item := {str(each.id): each for each in _items(order)}.get(words.take().lstrip("#")):
        return item
    raise RefusalError("There is no item with that number. `/inbox` lists them.")


def _show_work(order: Order, words: Words) -> None:
    item = _work(order, words)
    running = [("Run it now", f"/inbox run {item.id}")] * (item.kind == "work")
    order.say(Card(_work_line(order, item)), *running, ("Dismiss", f"/inbox dismiss {item.id}"))


def _run_work(order: Order, words: Words) -> None:
    item, spot = _work(order, words), order.spot.in_private()
    agent = order.roster.by_id[item.agent]
    if item.kind == "report":
        raise RefusalError("That is a report, so there is nothing to run.")
    if item.scope.startswith("chat:"):
        raise RefusalError(f"That belongs to a shared chat. Ask {agent.title} there to do item {item.id}.")
    if found := obstacle(order.roster, agent, order.person, spot.address, trigger="inbox"):
        raise RefusalError(explain(found, agent))
    text = f"Do item {item.id} in your inbox."
    order.core.queue(
        order.tx,
        Task(
            f"inbox:{order.entry.id}", spot, order.person.id, agent.slug, text, "inbox", "you ran an item in its inbox"
        ),
    )
    if order.spot.discreet:
        order.say(f"{agent.title} will answer in our direct chat.")


def _dismiss(order: Order, words: Words) -> None:
    holdings.drop(order.tx, _work(order, words))
    order.say("It is dismissed.")
