"""Whom a memory, a file or a document belongs to."""

from chatagents.domain.address import Address
from chatagents.domain.people import Person

COMPANY = "company"
AGENT_WIDE = "agent"


def of_person(person: int) -> str:
    return f"person:{person}"


def of_team(team: str) -> str:
    return f"team:{team}"


def of_chat(handle: str) -> str:
    return f"chat:{handle}"


def of_place(person: Person, place: Address) -> str:
    """What is said in a direct chat is the person's, and in a shared one the chat's."""
    return of_person(person.id) if place.direct else of_chat(place.handle)
