"""`/webhook` and `/email`: the ways in for other programs and for mail."""

from chatagents.admin import lookup
from chatagents.admin.triggers.setup import aim_here, change, verb_and_agent, whereabouts
from chatagents.admin.words import Words
from chatagents.domain.agent import Agent
from chatagents.domain.content import Card
from chatagents.domain.forms import Field
from chatagents.domain.text import unquoted
from chatagents.domain.triggers import Email, Webhook
from chatagents.orchestrator.order import ForbiddenError, Order, RefusalError
from chatagents.triggers import webhooks
from chatagents.triggers.service import service_of
from chatagents.triggers.starting import BlockedError

TEST_BODY = '{"test": true}'
_TASK = Field("task", "What should it do with each?", "text")


def webhook(order: Order) -> None:
    verb, agent, words = verb_and_agent(order, ("on", "off", "task", "rotate", "test"))
    if verb in ("on", "off", "task"):
        task = _task(order, agent, words) if verb == "task" or words else {}
        changed = change(
            order, agent, "webhook", None if verb == "off" else _aimed(order, agent, agent.webhook, verb) | task
        )
        if verb == "on":
            _show_url(order, changed)
    elif not agent.webhook:
        order.say(f"{agent.title} has no webhook.", ("Give it one", f"/webhook {agent.slug} on"))
    elif verb == "test":
        _require_its_person(order, agent)
        try:
            automations = service_of(order.core).automations
            state = webhooks.take(automations, order.tx, agent, TEST_BODY, {"test": True}, f"test {order.entry.id}")
        except BlockedError as error:
            raise RefusalError(f"A call would be refused. {error}") from None
        order.say(f"I've sent it {TEST_BODY}." + " No automation's condition holds for that." * (state == "ignored"))
    else:
        if verb == "rotate":
            _require_its_person(order, agent)
            order.confirm(Card("Whatever calls the old one will be refused.", "Replace the URL?"), agent.id)
            order.record("webhook_rotated", agent=agent.slug)
        _show_url(order, agent, rotate=verb == "rotate")


def _aimed(order: Order, agent: Agent, door: Webhook | Email | None, verb: str) -> dict[str, str | None]:
    return aim_here(order, agent) if door is None or verb == "on" else {}


def _task(order: Order, agent: Agent, words: Words) -> dict[str, str]:
    return {"task": order.form(agent.title, _TASK, given={"task": unquoted(words.rest)})["task"]}


def _require_its_person(order: Order, agent: Agent) -> None:
    """Whoever has the URL can start runs as that person."""
    assert agent.webhook
    who = agent.aim_of(agent.webhook)[0]
    if who not in order.person.handles and not (order.by_admin and agent.audience != "personal"):
        raise ForbiddenError(f"That webhook acts for {lookup.name_of(order, who)}, so its URL is theirs.")


def _show_url(order: Order, agent: Agent, rotate: bool = False) -> None:
    assert agent.webhook
    _require_its_person(order, agent)
    url = webhooks.url_of(order.core, order.tx, agent, rotate=rotate)
    curl = f"curl {url} \\\n  -H 'Content-Type: application/json' -H 'Idempotency-Key: 1' \\\n  -d '{TEST_BODY}'"
    # In a message of its own: one with buttons is kept in the database.
    order.say(Card("Keep this URL secret.", f"The webhook of {agent.title}", code=curl))
    verbs = {"Send Test": "test", "Rotate": "rotate", "Its task": "task", "Turn off": "off"}
    card = Card(agent.webhook.task, facts=whereabouts(order, agent, agent.alive or agent.webhook))
    order.say(card, *((label, f"/webhook {agent.slug} {verb}") for label, verb in verbs.items()))


def email(order: Order) -> None:
    from chatagents.triggers.mail import alias_of

    verb, agent, words = verb_and_agent(order, ("from", "on", "off", "task"))
    if (box := order.rules.settings.email) is None and verb != "off":
        raise RefusalError("No mailbox is connected. It is named in the settings file, under email.")
    if verb in ("from", "on") or (verb == "task" and not agent.email):
        field = Field("senders", "Who may write to it?", hint="Like: ana@shop.example, *@supplier.example")
        words.skip("from")
        senders = Words(order.form(agent.title, field, given={"senders": words.rest * (verb != "task")})["senders"])
        named = [each for each in senders.rest.replace(",", " ").split() if each != "and"]
        agent = change(
            order,
            agent,
            "email",
            _aimed(order, agent, agent.email, verb) | {"from": [each.rstrip(".") for each in named]},
        )
    elif verb:
        agent = change(order, agent, "email", _task(order, agent, words) if verb == "task" else None)
    if agent.email and box:
        facts = ("Address", alias_of(box, agent)), ("From", ", ".join(agent.email.senders)[:1000])
        verbs = {"Senders": "from", "Its task": "task", "Turn off": "off"}
        card = Card(
            agent.email.task, f"Mail for {agent.title}", facts + whereabouts(order, agent, agent.alive or agent.email)
        )
        order.say(card, *((label, f"/email {agent.slug} {verb}") for label, verb in verbs.items()))
    elif not verb:
        order.say(f"{agent.title} takes no mail.", ("Give it an address", f"/email {agent.slug} on"))
