"""A person's own credentials serve only their own runs, and only where nobody else reads the result."""

from chatagents.domain.address import Address
from chatagents.domain.people import Person
from chatagents.settings.connections import Connection
from chatagents.settings.rules import Rules


def missing(rules: Rules, connection: Connection, person: Person, place: Address) -> str | None:
    """What keeps this person from using the connection here, worded for a model to pass on."""
    if connection.is_personal and not place.direct:
        return "It uses the person's own account, so it works only in their direct chat."
    for name in connection.personal:
        if not rules.own_secret(person, name, connection.address):
            return f"It needs the person's own password or token. It is added with the command /secret mine {name}."
    for fact in connection.facts:
        if fact not in rules.profile(person):
            return f"It needs the person's {fact}, which an admin can state with the command /people set."
    return None
