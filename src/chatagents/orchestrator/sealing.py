"""Takes secrets out of an event before it is first stored."""

import re

from msgspec.structs import replace

from chatagents.domain.events import Event, Filled, Message, command_in
from chatagents.domain.prompts import Asking
from chatagents.domain.secrets import SHORTEST_MASKED, credentials_in
from chatagents.domain.text import nearest
from chatagents.orchestrator.commander import Commander
from chatagents.orchestrator.core import Core
from chatagents.orchestrator.order import is_delicate
from chatagents.store import prompts
from chatagents.store.transaction import Tx

_LONE_WORD = re.compile(rf"\s*(?=\S*[\d_])\S{{{SHORTEST_MASKED},}}\s*")


def sealed(commander: Commander, tx: Tx, event: Event) -> Event:
    vault = commander.core.vault

    def mask(text: str) -> str:
        return commander.core.secrets.mask_typed(text, event.spot.speaker)

    if isinstance(event, Filled):
        seals = event.confidential
        return replace(
            event,
            answers={
                name: vault.seal(each) if each and name in seals else mask(each) for name, each in event.answers.items()
            },
        )
    if not isinstance(event, Message):
        return event
    # A phone may put a space after the slash, and the person may mistype the name.
    if command := command_in(re.sub(r"^\s*/\s+", "/", event.text)):
        names = commander.commands.by_name
        meant = names.get(command.name) or names.get(nearest(command.name, names) or "")
        is_agent = command.name in commander.core.roster.agents and command.name not in names
        if meant and meant.holds_secret and not is_agent and meant.holds_secret(command.rest):
            hidden = vault.seal(command.rest)
            return replace(event, text=f"/{command.name}", sealed=hidden, leaks=True, quote=None, joint=None)
    quote = event.quote and replace(event.quote, text=mask(event.quote.text))
    # A lone word may be the answer to a form that is still in the queue ahead of it.
    is_plain = event.spot.address.direct and not (commander.known(command) or event.attachments)
    if is_plain and (
        (_LONE_WORD.fullmatch(event.text) and event.joint is None and not command) or _awaits_secret(tx, event)
    ):
        return replace(event, text="", sealed=vault.seal(event.text), quote=quote, joint=None)
    return replace(event, text=(text := mask(event.text)), quote=quote, leaks=text != event.text)


def opened(core: Core, message: Message) -> Message:
    """With the words that were sealed in case a form was waiting for them. They are not masked yet."""
    if not message.sealed or message.text:
        return message
    return replace(message, text=core.vault.open(message.sealed) or "", sealed="")


def may_be_a_secret(text: str) -> bool:
    return bool(_LONE_WORD.fullmatch(text) or credentials_in(text))


def _awaits_secret(tx: Tx, message: Message) -> bool:
    """Also at a later question, since the answers to those before it may be on their way too."""
    forms = prompts.open_for_handle(tx, message.spot.speaker, Asking)
    return any(isinstance(each.request, Asking) and is_delicate(each.request) for each in forms)
