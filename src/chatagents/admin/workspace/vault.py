"""`/secret`: values that tools use and that no model, chat or log ever gets."""

import re
from urllib.parse import urlsplit

from chatagents.admin import lookup
from chatagents.admin.agents.changes import merged, propose, save
from chatagents.admin.agents.differences import now_and_after
from chatagents.admin.screens import Row, pick, show_list
from chatagents.admin.words import Handler, Words, dispatch, one_of, tidy
from chatagents.admin.workspace.rulebook import set_rule, store_secret
from chatagents.domain.content import Card
from chatagents.domain.fields import SLUG
from chatagents.domain.forms import Field, accepted
from chatagents.domain.secrets import REFERENCE, SHORTEST_MASKED
from chatagents.domain.text import nearest
from chatagents.orchestrator.order import Next, Order, RefusalError
from chatagents.store import entries

MOST_SECRETS = 500
_SETTING = ("set", "add", "new")
_HOST = re.compile(
    r"(https?://)?(localhost|\d+(\.\d+){3}|(\*\.)?([a-z0-9-]{1,40}\.)+[a-z]{2,12})(:\d+)?(/\S*)?[,.]?", re.IGNORECASE
)
_NAME = Field("name", "What is the secret called?", hint="For example: shop-key")
_HOSTS = Field("hosts", "Which hosts may it be sent to?", hint="For example: api.shop.example, or *.shop.example")
_VALUE = Field("value", "What is its value?", "secret")


def holds_secret(rest: str) -> bool:
    """Whether what follows `/secret` may have a value in it. In doubt, it does."""
    verb, *words = rest.split() or [""]
    if tidy(verb) in _SETTING:
        return bool(words[1:]) and not (tidy(words[1]) == "for" and all(map(_HOST.fullmatch, words[2:])))
    known = [name for names in _HANDLERS for name in names.split()]
    return tidy(verb) not in known and (bool(words) or (len(verb) >= SHORTEST_MASKED and not nearest(verb, known)))


def command(order: Order) -> Next:
    if sealed := order.command.answers.get("sealed"):
        words = Words(order.core.vault.open(sealed) or "")
        if not words.skip(*_SETTING):
            raise RefusalError("I kept none of that. Write `/secret set NAME VALUE for HOST`, or just `/secret set`.")
        _set(order, words)
        return None
    return dispatch(order, _HANDLERS, _list)


def _users(order: Order, name: str) -> list[str]:
    settings, chat_providers = order.rules.settings, order.rules.entries["providers"]
    keys = {each: provider.api_key for each, provider in order.rules.filed.providers.items()}
    keys |= {each: (entry["value"] or {}).get("api_key", "") for each, entry in chat_providers.items()}
    return [
        *(each for each, key in keys.items() if name in map(str.lower, REFERENCE.findall(key))),
        *(each for each, action in settings.actions.items() if name in action.secrets),
        *(f"the bot of {agent.slug}" for agent in order.roster.agents.values() if agent.bot == name),
    ]


def _list(order: Order, words: Words) -> None:
    rows = [
        Row(
            f"{name} for {', '.join(secret.hosts)}{'' if secret.value else ' (unreadable: set it again)'}",
            (name, f"/secret show {name}"),
        )
        for name, secret in order.rules.secrets.items()
    ]
    show_list(order, "Secrets", rows, "The vault is empty.", ("Add a secret", "/secret set"))


def _named(order: Order, words: Words) -> str:
    if not words:
        pick(order, "Which secret?", ((name, name) for name in order.rules.secrets), "The vault is empty.")
    return one_of(order, "secret", words.take(), order.rules.secrets)


def _show(order: Order, words: Words) -> None:
    name = _named(order, words)
    granted = [agent.slug for agent in order.roster.agents.values() if name in agent.secrets]
    facts = (
        ("Hosts", ", ".join(order.rules.secrets[name].hosts)),
        ("Granted to", ", ".join(granted)[:1000] or "no agent"),
        ("Used by", ", ".join(_users(order, name))[:1000] or f"nothing; an action refers to it as ${{secret:{name}}}"),
    )
    verbs = (("New value", "set"), ("Hosts", "hosts"), ("Grant", "grant"), ("Revoke", "revoke"), ("Remove", "remove"))
    order.say(
        Card(title=f"The secret {name}", facts=facts), *((label, f"/secret {verb} {name}") for label, verb in verbs)
    )


def _set(order: Order, words: Words) -> None:
    """No refusal here may repeat what was typed: any word of it may be the value."""
    name, parts = words.take(), words.rest.split()
    hosts = [part for part in parts if _HOST.fullmatch(part)] if parts[1:] else []
    value = " ".join(part for part in parts if part not in hosts and not (hosts and tidy(part) == "for"))
    if name and not re.fullmatch(SLUG, name) and "name" not in order.command.answers:
        raise RefusalError(
            "I kept none of that. A secret's name comes first, and has up to 48 letters a-z, digits, - and _."
        )
    try:
        given = {"name": name, "value": value and order.core.vault.seal(accepted("secret", value))}
    except ValueError as error:
        raise RefusalError(f"I kept none of that. {error}") from None
    known = order.rules.secrets.get(name or tidy(order.command.answers.get("name", "")))
    given["hosts"] = " ".join(hosts or (known.hosts if known else ()))
    answers = order.form("A secret", _NAME, _HOSTS, _VALUE, given=given)
    if not re.fullmatch(SLUG, name := "-".join(tidy(answers["name"]).split())):
        raise RefusalError("A secret's name has up to 48 letters a-z, digits, - and _.", field="name")
    if len(order.rules.secrets) >= MOST_SECRETS and name not in order.rules.secrets:
        raise RefusalError(f"The vault holds {MOST_SECRETS} secrets, which is the most. `/secret remove` makes room.")
    store_secret(order, name, answers["value"], hosts := _hosts(answers["hosts"]))
    done = f"{name} is in the vault, for {', '.join(hosts)}. An action refers to it as ${{secret:{name}}}."
    order.say(done, ("Grant it to an agent", f"/secret grant {name}"))


def _hosts(typed: str) -> list[str]:
    parts = [part for part in re.split(r"[\s,;]+", typed.lower()) if part not in ("", "for", "and")]
    hosts = [
        urlsplit(part if "://" in part else f"//{part}").hostname or ""
        for part in parts
        if re.fullmatch(r"[\w*.:/%?=&-]+", part)
    ]
    if (
        not hosts
        or len(hosts) < len(parts)
        or not all(re.fullmatch(r"(\*\.[\w-]+\.)?\w[\w.-]*", host) for host in hosts)
    ):
        raise RefusalError("Name hosts like api.shop.example or *.shop.example.", field="hosts")
    return [host.rstrip(".") for host in hosts]


def _set_hosts(order: Order, words: Words) -> None:
    name = _named(order, words)
    hosts, was = (
        _hosts(order.form(f"The hosts of {name}", _HOSTS, given={"hosts": words.rest})["hosts"]),
        entries.get(order.tx, "secrets", name),
    )
    facts = (("hosts", now_and_after(", ".join(was["hosts"]), ", ".join(hosts))),)
    order.confirm(Card(title=f"Change where {name} may go?", facts=facts), (name, was, hosts))
    store_secret(order, name, was["sealed"], hosts)
    order.say(f"{name} is now for {', '.join(hosts)}.")


def _granting(grants: bool) -> Handler:
    def change(order: Order, words: Words) -> None:
        name = _named(order, words)
        words.skip("to", "from")
        agent = lookup.agent(
            order, words, [each for each in order.roster.specialists if (name in each.secrets) != grants]
        )
        secrets = [each for each in dict.fromkeys([*agent.secrets, name]) if grants or each != name]
        propose(order, agent, merged(agent, {"secrets": secrets}))

    return change


def _remove(order: Order, words: Words) -> None:
    name = _named(order, words)
    users = _users(order, name)
    text = "It can't be brought back." + f" These will stop working: {', '.join(users)}." * bool(users)
    order.confirm(Card(text, f"Remove the secret {name}?"), (name, entries.get(order.tx, "secrets", name)))
    # A later secret of the same name must not come with this one's grants.
    for agent in order.roster.agents.values():
        if name in agent.secrets:
            save(
                order,
                agent.slug,
                merged(agent, {"secrets": [each for each in agent.secrets if each != name]}),
                f"{name} was removed",
            )
    set_rule(order, "secrets", name, None)
    order.say(f"{name} is removed.")


_HANDLERS: dict[str, Handler] = {
    "list": _list,
    "show": _show,
    " ".join(_SETTING): _set,
    "hosts": _set_hosts,
    "grant": _granting(True),
    "revoke": _granting(False),
    "remove delete": _remove,
}
