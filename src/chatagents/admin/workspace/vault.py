"""`/secret`: values that tools use and that no model, chat or log ever gets."""

import re
from urllib.parse import urlsplit

from chatagents.admin import lookup
from chatagents.admin.agents.changes import merged, propose, save
from chatagents.admin.agents.differences import now_and_after
from chatagents.admin.screens import Row, pick, show_list
from chatagents.admin.words import Handler, Words, dispatch, one_of, tidy
from chatagents.admin.workspace import own_secrets
from chatagents.admin.workspace.rulebook import set_rule, store_secret, users_of_secret
from chatagents.domain.content import Card
from chatagents.domain.fields import SLUG
from chatagents.domain.forms import Field
from chatagents.domain.secrets import SHORTEST_MASKED
from chatagents.domain.text import nearest
from chatagents.orchestrator.order import SEALED, Next, Order, RefusalError
from chatagents.store import entries

MOST_SECRETS = 500
_SETTING = ("set", "add", "new")
_HOST = re.compile(
    r"(https?://)?(localhost|\d+(\.\d+){3}|(\*\.)?([a-z0-9-]{1,40}\.)+[a-z]{2,12})(:\d+)?(/\S*)?[,.]?", re.IGNORECASE
)
_NAME = Field("name", "What is the secret called?", hint="For example: shop-key")
_HOSTS = Field("hosts", "Which hosts may it be sent to?", hint="For example: api.shop.example, or *.shop.example")


def holds_secret(rest: str) -> bool:
    """Whether what follows `/secret` may have a value in it. In doubt, it does."""
    verb, *words = rest.split() or [""]
    if tidy(verb) == "mine":
        # A lone word is a name only if it looks like one: it may be a password whose name was forgotten.
        is_name = all(re.fullmatch(r"[A-Za-z][a-z_-]*\.?", word) for word in words[:1])
        return tidy(words[0]) not in ("remove", "delete") if words[1:] else not is_name
    if tidy(verb) in _SETTING:
        only_hosts = not words[1:] or (tidy(words[1]) == "for" and all(map(_HOST.fullmatch, words[2:])))
        return bool(words) and not (only_hosts and re.fullmatch(SLUG, tidy(words[0])))
    known = [name for names in _HANDLERS for name in names.split()]
    return tidy(verb) not in known and (bool(words) or (len(verb) >= SHORTEST_MASKED and not nearest(verb, known)))


def command(order: Order) -> Next:
    sealed = order.command.answers.get(SEALED)
    words = Words((order.core.vault.open(sealed) or "") if sealed else order.command.rest)
    if words.skip("mine") or not (words or order.by_admin):
        own_secrets.mine(order, words)
        return None
    order.require_admin("manage the company's secrets. `/secret mine` is for your own")
    if not sealed:
        return dispatch(order, _HANDLERS, _list)
    if not words.skip(*_SETTING):
        raise RefusalError("I kept none of that. Write `/secret set NAME VALUE for HOST`, or just `/secret set`.")
    _set(order, Words(re.sub(r"^([\w-]+)\s*=", r"\1 ", words.rest)))
    return None


def _list(order: Order, words: Words) -> None:
    rows = [
        Row(
            f"{name} for {', '.join(secret.hosts)}{'' if secret.value else ' (unreadable: set it again)'}",
            (name, f"/secret show {name}"),
        )
        for name, secret in order.rules.secrets.items()
    ]
    show_list(
        order, "Secrets", rows, "The vault is empty.", ("Add a secret", "/secret set"), ("My own", "/secret mine")
    )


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
        (
            "Used by",
            ", ".join(users_of_secret(order, name))[:1000] or f"nothing; an action refers to it as ${{secret:{name}}}",
        ),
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
    given = {"name": name, "value": own_secrets.sealed_value(order, value)}
    known = order.rules.secrets.get(name or tidy(order.command.answers.get("name", "")))
    given["hosts"] = " ".join(hosts or (known.hosts if known else ()))
    answers = order.form("A secret", _NAME, _HOSTS, own_secrets.VALUE, given=given)
    if not re.fullmatch(SLUG, name := "-".join(tidy(answers["name"]).split())):
        raise RefusalError("A secret's name has up to 48 letters a-z, digits, - and _.", field="name")
    if len(order.rules.secrets) >= MOST_SECRETS and name not in order.rules.secrets:
        raise RefusalError(f"The vault holds {MOST_SECRETS} secrets, which is the most. `/secret remove` makes room.")
    hosts = _hosts(answers["hosts"])
    if was := entries.get(order.tx, "secrets", name):
        text = f"Its old value is lost. It is used by {', '.join(users_of_secret(order, name)) or 'nothing'}."
        facts = (("hosts", now_and_after(", ".join(was["hosts"]), ", ".join(hosts))),)
        order.confirm(Card(text, f"Replace the secret {name}?", facts), (name, was, hosts))
    store_secret(order, name, answers["value"], hosts)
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
    users = users_of_secret(order, name)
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
