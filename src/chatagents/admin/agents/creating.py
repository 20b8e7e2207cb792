"""Makes an agent: from a form, a template, another agent or a file."""

import re
from pathlib import Path

from chatagents.admin import agent_files, lookup, uploads
from chatagents.admin.agents import drafting, templates
from chatagents.admin.agents.changes import as_own, propose, slug_from, validated
from chatagents.admin.words import Words, amended
from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import Definition
from chatagents.domain.events import Command, Draft, Message
from chatagents.domain.files import extension
from chatagents.domain.forms import Field
from chatagents.domain.text import nearest, unquoted
from chatagents.orchestrator.core import Visit
from chatagents.orchestrator.order import Order, RefusalError
from chatagents.store import files
from chatagents.store.agents import Fields

LONGEST_NAME = 3
"""In words. More are taken as a description."""
_EVERYONE, _ONLY_ME = "Everyone", "Only me"
_NAME = Field("name", "What is it called?", hint="For example: Billing")
_DESCRIPTION = Field("description", "What is it for?", hint="One line. Requests are routed to it by this.")
_BRIEFING = Field("briefing", "How should it work?", "text", "Its job, its method, its tone, and what it must not do.")
_WAYS = (
    ("Fill in a form", "/agent new form"),
    ("Describe it", "/agent describe"),
    ("From a template", "/templates"),
    ("Copy an agent", "/agent copy"),
    ("Send a file", "/agent import"),
)


def new(order: Order, words: Words) -> None:
    if draft := order.command.draft:
        propose(order, None, _for_whom(order) | draft.changes, slug=words.rest, trims=True, note=draft.note)
    elif uploads.is_given(order):
        from_file(order, words)
    elif not words:
        order.say("How do you want to make it?", *_WAYS)
    elif words.skip("from") or (words.peek() in templates.available(order) and len(words.all()) <= 1 + LONGEST_NAME):
        template, fields = templates.named(order, words)
        name = _name(words)
        propose(
            order,
            None,
            fields | name | _for_whom(order),
            slug=name.get("name", template),
            trims=True,
            note=f"From the template {template}",
        )
    elif len(words.all()) > LONGEST_NAME:
        drafting.describe(order, words)
    else:
        _from_form(order, "" if words.skip("form") else unquoted(words.rest))


def copy(order: Order, words: Words) -> None:
    source = lookup.agent(order, words, [each for each in lookup.known_agents(order) if not each.is_system])
    if source.is_system:
        raise RefusalError(f"{source.title} is a system agent, which can't be copied.")
    name = _name(words) or {"name": f"{source.title[:58]} copy"}
    fields = {key: value for key, value in source.fields().items() if key not in ("channels", "bot", "status")}
    if not order.by_admin or source.audience == "personal":
        fields = {key: value for key, value in fields.items() if key not in ("team", "allowed", "barred")} | as_own(
            order
        )
    propose(order, None, fields | name, trims=True, note=f"Copied from {source.slug}")


def from_file(order: Order, words: Words) -> None:
    if (draft := order.command.draft) is None:
        order, files = uploads.uploaded(order, "Import an agent", "Settings between --- lines, then the briefing.")
        if files[1:]:
            raise RefusalError("Send one agent file at a time.")
        name, text = "" if files[0][0] == uploads.PASTED else files[0][0], files[0][1]
        draft = Draft(_read(name, text))
        slug = slug_from(words.rest or Path(name).stem or draft.changes.get("name", ""))
        order, words = amended(order, rest=f"import {slug}", draft=draft, answers={}), Words(slug)
    mine = [
        each
        for each in lookup.managed_agents(order)
        if each.audience != "personal" or each.owner in order.person.handles
    ]
    if agent := next((each for each in mine if each.slug == words.rest), None):
        # A file that says nothing of who may use the agent must not open it up.
        kept = {key: value for key, value in agent.fields().items() if key in _KEPT_ON_IMPORT}
        propose(order, agent, kept | draft.changes, trims=True, note="Imported from a file")
    else:
        own = {} if order.by_admin else as_own(order)
        propose(order, None, own | draft.changes, slug=words.rest, trims=True, note="Imported from a file")


_KEPT_ON_IMPORT = (
    "owner",
    "team",
    "visibility",
    "channels",
    "allowed",
    "barred",
    "approvers",
    "secrets",
    "bot",
    "borrowed",
    "tables",
)


def implied_by(visit: Visit, message: Message) -> Command | None:
    """An agent file that comes by itself, in a direct chat, is meant to be imported."""
    attached = message.enclosed.files if message.enclosed else ()
    if message.text or not message.spot.address.direct or len(attached) != 1 or extension(attached[0].name) != "md":
        return None
    try:
        fields = _read(attached[0].name, text := files.body(visit.tx, attached[0]).decode())
    except RefusalError as refusal:
        front_matter = re.match(r"\s*-{3,}\n(.*?)\n-{3,}", text[:5000], re.DOTALL)
        keys = re.findall(r"(?m)^(\w+):", front_matter[1]) if front_matter else ()
        if any(nearest(key, Definition.model_fields) for key in keys) and "title" not in keys:
            visit.tell(f"I'm passing that on as a document. If it is an agent's file, it has a mistake:\n{refusal}")
        return None
    return Command("agent", "import") if fields.keys() - {"briefing"} else None


def export(order: Order, words: Words) -> None:
    agent = lookup.managed_agent(order, words)
    order.send_file(agent.title, f"{agent.slug}.md", agent_files.written(agent))


def _from_form(order: Order, name: str) -> None:
    audiences = (_EVERYONE, *(f"Team {team}" for team in sorted(order.rules.teams)), _ONLY_ME)
    audience = [Field("audience", "Who may use it?", "choice", choices=audiences)] if order.by_admin else []
    answers = order.form("New agent", _NAME, _DESCRIPTION, _BRIEFING, *audience, given={"name": name})
    fields: Fields = {key: answers[key] for key in ("name", "description", "briefing")} | {
        "tools": ["ask_user", "send_file"]
    }
    if (chosen := answers.get("audience", _ONLY_ME)) == _ONLY_ME:
        fields |= as_own(order)
    elif chosen != _EVERYONE:
        fields["team"] = chosen.removeprefix("Team ")
    propose(order, None, fields)


def _for_whom(order: Order) -> Fields:
    return {} if order.by_admin else as_own(order)


def _name(words: Words) -> Fields:
    words.skip("as", "called", "named", "to")
    return {"name": unquoted(words.rest)} if words else {}


def _read(name: str, text: str) -> Fields:
    try:
        return validated(agent_files.parse(Path(name or "line"), "", text).fields).fields()
    except SetupError as problem:
        raise RefusalError(str(problem)[:2000], field="file") from None
