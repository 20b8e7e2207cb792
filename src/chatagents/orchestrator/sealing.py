"""Takes secrets out of an event before it is first stored."""

import re

from msgspec.structs import replace

from chatagents.domain.events import Event, Filled, Message, command_in
from chatagents.domain.prompts import Asking
from chatagents.domain.text import nearest
from chatagents.orchestrator.commander import Commander, takes_typing
from chatagents.store import prompts
from chatagents.store.transaction import Tx


def sealed(commander: Commander, tx: Tx, event: Event) -> Event:
    vault, mask = commander.core.vault, commander.core.secrets.mask_typed
    if isinstance(event, Filled):
        hide = {name: vault.seal if name in event.confidential else mask for name in event.answers}
        return replace(event, answers={name: value and hide[name](value) for name, value in event.answers.items()})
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
    if event.spot.address.direct and not commander.known(command) and _awaits_secret(tx, event):
        return replace(event, text="", sealed=vault.seal(event.text), quote=None, joint=None)
    quote, text = event.quote and replace(event.quote, text=mask(event.quote.text)), mask(event.text)
    return replace(event, text=text, quote=quote, leaks=text != event.text)


def _awaits_secret(tx: Tx, message: Message) -> bool:
    """Also at a later question, since the answers to those before it may be on their way too."""
    return any(
        isinstance(prompt.request, Asking)
        and takes_typing(prompt, message.spot)
        and any(field.kind == "secret" for field in prompt.request.form.fields)
        for prompt in prompts.open_for_handle(tx, message.spot.speaker, Asking)
    )
