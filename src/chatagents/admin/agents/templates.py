"""Templates: the ones that come with the service, the company's, and each person's own."""

import functools
from pathlib import Path

from chatagents.admin import agent_files, lookup
from chatagents.admin.agents import differences
from chatagents.admin.agents.changes import slug_from, validated
from chatagents.admin.screens import Row, pick, show_list, show_text
from chatagents.admin.words import Words, dispatch, one_of
from chatagents.domain.content import Card
from chatagents.orchestrator.order import Next, Order, RefusalError
from chatagents.store import entries
from chatagents.store.agents import Fields

FOLDER = Path(agent_files.__file__).parent.parent / "templates"
MOST_SAVED = 100
_COMPANY = "templates"
_LEFT_BEHIND = (
    *("status", "owner", "team", "sub_team", "visibility", "allowed", "barred"),
    *("channels", "reports_to", "secrets", "bot", "borrowed", "tables"),
    *("schedules", "webhook", "email", "automations", "alive", "on_success", "outputs"),
)


@functools.cache
def built_in() -> dict[str, Fields]:
    return {slug: validated(file.fields).fields() for slug, file in agent_files.read_folder(FOLDER).items()}


def available(order: Order) -> dict[str, Fields]:
    return built_in() | entries.of_kind(order.tx, _COMPANY) | entries.of_kind(order.tx, own_kind(order.person.id))


def own_kind(person: int) -> str:
    return f"{_COMPANY} of {person}"


def named(order: Order, words: Words) -> tuple[str, Fields]:
    known = available(order)
    if not words:
        pick(order, "Which template?", ((_label(slug, each), slug) for slug, each in known.items()), "")
    spoken = {each.get("name", slug): slug for slug, each in known.items()} | {slug: slug for slug in known}
    slug = (
        words.take()
        if words.peek() in known
        else spoken.get(words.take_phrase(spoken) or "") or one_of(order, "template", words.take(), known)
    )
    return slug, known[slug]


def command(order: Order) -> Next:
    return dispatch(order, {"list search": _list, "show": _show, "save": save, "remove delete": _remove}, _list, _show)


def save(order: Order, words: Words) -> None:
    agent = lookup.agent(order, words)
    words.skip("as")
    slug = slug_from(words.rest) or slug_from(agent.slug)
    # An admin's is for the company, unless it comes from a personal agent.
    shared = order.by_admin and agent.audience != "personal"
    kind, fields = _COMPANY if shared else own_kind(order.person.id), agent.fields()
    saved = entries.of_kind(order.tx, kind)
    if slug in built_in():
        raise RefusalError(
            f"A built-in template is called {slug}. Give yours a name: `/templates save {agent.slug} NAME`."
        )
    if len(saved) >= MOST_SAVED and slug not in saved:
        raise RefusalError(f"{MOST_SAVED} templates are the most. `/templates remove` makes room.")
    fields = {key: value for key, value in fields.items() if key not in _LEFT_BEHIND}
    text = "Every member will be able to read and use it." if shared else "Only you will see it."
    text += " It replaces the template of that name." * (slug in saved)
    order.confirm(Card(text, f"Save {agent.title} as the template {slug}?"), (kind, slug, fields, saved.get(slug)))
    entries.put(order.tx, kind, slug, fields)
    order.record("template_saved", template=slug, agent=agent.slug, shared=shared)
    order.say(f"Saved. `/agent new {slug}` makes an agent from it.")


def _list(order: Order, words: Words) -> None:
    rows = [
        Row(
            f"{_label(slug, each)} ({slug}): {each.get('description', '')}",
            (_label(slug, each), f"/templates show {slug}"),
        )
        for slug, each in available(order).items()
    ]
    rows = [row for row in rows if all(word in row.text.lower() for word in words.all())]
    show_list(order, "Templates", rows, "No template matches that.", footer="`/templates save AGENT` adds your own.")


def _show(order: Order, words: Words) -> None:
    slug, fields = named(order, words)
    settings = differences.settings_of(order, validated(fields))
    text = "\n".join(
        f"{key}: {value}" for key, value in settings.items() if key not in ("briefing", "open to", "name", "icon")
    )
    card = Card(title=_label(slug, fields), code=f"{fields['briefing']}\n\n{text}")
    show_text(order, card, ("Use this template", f"/agent new from {slug}"))


def _remove(order: Order, words: Words) -> None:
    slug, fields = named(order, words)
    kind = own_kind(order.person.id) if entries.get(order.tx, own_kind(order.person.id), slug) else _COMPANY
    if slug in built_in():
        raise RefusalError("That template comes with the service, and can't be removed.")
    if kind == _COMPANY:
        order.require_admin("remove one of the company's templates")
    order.confirm(Card("Agents made from it stay as they are.", f"Remove the template {slug}?"), (kind, slug, fields))
    entries.drop(order.tx, kind, slug)
    order.record("template_removed", template=slug)
    order.say(f"The template {slug} is removed.")


def _label(slug: str, fields: Fields) -> str:
    return f"{fields.get('icon', '')} {fields.get('name', slug)}".strip()
