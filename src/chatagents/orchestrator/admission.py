"""Who gets in. Nobody does by default, and a stranger never causes a model call."""

import hmac

from chatagents.domain.address import Spot
from chatagents.domain.events import Command
from chatagents.domain.people import Person, Sender
from chatagents.domain.prompts import Admission
from chatagents.domain.text import QUOTES
from chatagents.orchestrator.desk import Desk
from chatagents.orchestrator.requests import plain_name
from chatagents.orchestrator.roster import Roster
from chatagents.orchestrator.voice import Voice
from chatagents.store import audit, people, prompts
from chatagents.store.transaction import Tx

MOST_WAITING_STRANGERS = 50


class Door:
    def __init__(self, roster: Roster, desk: Desk, voice: Voice, first_admin_code: str | None) -> None:
        self._roster, self._desk, self._voice = roster, desk, voice
        self._first_admin_code = first_admin_code
        self._told: tuple[int, set[tuple[int, str]]] = 0, set()

    def identify(self, tx: Tx, spot: Spot, sender: Sender) -> Person:
        return self._roster.person(people.meet(tx, spot.speaker, plain_name(sender.name), sender.colleague))

    def claims_admin(self, tx: Tx, person: Person, spot: Spot, command: Command | None) -> bool:
        if not (self._first_admin_code and command and command.name == "start") or person.standing == "removed":
            return False
        code = command.rest.strip(QUOTES + "`. ").lower().encode()
        if not hmac.compare_digest(code, self._first_admin_code.encode()) or self._roster.admin_handles(tx):
            return False
        people.change_standing(tx, person.id, person.standing, "admin")
        audit.record(tx, "first_admin_made", actor=person.id)
        self._roster.people_changed(tx)
        help_command = self._voice.spell(spot, "/help")
        self._voice.tell(tx, spot, f"You are now the admin. Ask me anything, or see {help_command}.")
        return True

    def turn_away(self, tx: Tx, stranger: Person, spot: Spot, cause: str = "") -> None:
        """`cause` is why the code that they gave does not let them in."""
        your_id = f"Your id is {spot.speaker}."
        askable = self._voice.direct_spots(self._roster.admin_handles(tx))
        if (
            askable
            and prompts.count_open(tx, Admission) < MOST_WAITING_STRANGERS
            and people.change_standing(tx, stranger.id, "unknown", "asked")
        ):
            audit.record(tx, "stranger_refused", actor=stranger.id)
            self._desk.ask_admins(tx, stranger, spot)
            if spot.address.direct:
                self._is_news(tx, stranger, cause)
            note = f"This bot is private, so I've asked an admin to let you in. {your_id}"
            self._voice.tell(tx, spot, f"{cause} {note}".strip())
        # Answering every message would let a stranger use up the flood limits that members need.
        elif spot.address.direct and stranger.standing != "rejected" and self._is_news(tx, stranger, cause):
            state = "An admin has been asked" if stranger.standing == "asked" else "Ask its admin"
            self._voice.tell(tx, spot, f"{cause} This bot is private. {state} to let you in. {your_id}".strip())

    def _is_news(self, tx: Tx, stranger: Person, cause: str) -> bool:
        """True once an hour for each stranger and cause."""
        hour, key = int(tx.now // 3600), (stranger.id, cause)

        def remember() -> None:
            if self._told[0] != hour:
                self._told = hour, set()
            self._told[1].add(key)

        tx.after(remember)
        return self._told[0] != hour or key not in self._told[1]
