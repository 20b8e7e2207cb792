"""When this happens and that holds, run this agent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from chatagents.domain.agent import Agent
from chatagents.domain.conditions import holds
from chatagents.domain.events import Message, command_in
from chatagents.domain.files import Enclosed
from chatagents.domain.steps import Cause
from chatagents.domain.triggers import Aim, Automation, Email, Webhook
from chatagents.orchestrator.core import Core
from chatagents.orchestrator.requests import plain_name
from chatagents.store.transaction import Tx
from chatagents.triggers.starting import BlockedError, Post, Starter

Listener = tuple[Agent, int, Automation]


class Automations:
    def __init__(self, core: Core, starter: Starter) -> None:
        self._core, self._starter = core, starter
        self._indexed: tuple[int, Mapping[tuple[str, str], Sequence[Listener]]] = -1, {}

    def waiting_for(self, event: str, chat: str = "") -> Sequence[Listener]:
        roster = self._core.roster
        if self._indexed[0] != (revision := roster.revision):
            index: dict[tuple[str, str], list[Listener]] = defaultdict(list)
            for agent in roster.specialists:
                for number, each in enumerate(agent.automations if agent.status == "active" else ()):
                    index[each.on, roster.latest(each.chat or "")].append((agent, number, each))
            self._indexed = revision, dict(index)
        return self._indexed[1].get((event, chat), ())

    def heard(self, tx: Tx, message: Message) -> None:
        if not (listeners := self.waiting_for("message", message.spot.address.handle)) or not message.sender:
            return
        roster, place = self._core.roster, message.spot.address
        person = roster.person_by_handle(tx, message.spot.speaker)
        is_known = roster.receives(person, place) or (message.sender.colleague and person.standing != "removed")
        is_new = not (message.revises or message.enclosed or message.sent_at or roster.behind_bot(place))
        if is_known and is_new and message.text and not (message.sealed or command_in(message.text)):
            name = plain_name(message.sender.name)
            facts = {"text": message.text, "sender": name}
            self.happened(tx, listeners, message.key, facts, f"{name} wrote in the chat:\n{message.text}")

    def joined(self, tx: Tx, person_id: int) -> None:
        if listeners := self.waiting_for("member"):
            person = self._core.roster.person_by_id(tx, person_id)
            facts = {"name": person.name, "platform": person.handles[0].partition(":")[0]}
            self.happened(tx, listeners, f"member:{person.id}", facts, f"{person.name} is a new member.")

    def happened(
        self,
        tx: Tx,
        listeners: Sequence[Listener],
        key: str,
        facts: Mapping[str, Any],
        event: str,
        line: tuple[str, ...] = (),
    ) -> None:
        """For events that nobody can send again, so the admins hear of one that is turned away."""
        alerts, cause = self._core.runtime.alerts, Cause(line=line, fresh=True)
        for agent, number, each in listeners:
            if each.condition and not holds(each.condition, facts):
                continue
            try:
                post, own_key = self._starter.post_for_events(tx, agent, each), f"automation:{number}:{key}"
                self._starter.on_event(tx, post, own_key, each.task, event, "automation", cause)
            except BlockedError as error:
                text = f"An automation of {agent.title} is turning events away. {error}"
                alerts.sound_once_a_day(tx, f"automation {agent.id}", text)

    def takers(
        self, tx: Tx, agent: Agent, door: Webhook | Email, facts: Mapping[str, Any]
    ) -> list[tuple[Post, str, str]]:
        """What a webhook call or a mail starts: each place, task and trigger. Raises BlockedError."""
        event = "webhook" if isinstance(door, Webhook) else "email"
        if not (own := [each for each in agent.automations if each.on == event]):
            return [(self._starter.post_for_events(tx, agent, door), door.task, event)]
        matching = (each for each in own if not each.condition or holds(each.condition, facts))
        aims: list[tuple[Aim, str]] = [(each if each.to or each.acts_for else door, each.task) for each in matching]
        return [(self._starter.post_for_events(tx, agent, aim), task, "automation") for aim, task in aims]

    def hand_in(
        self,
        tx: Tx,
        takers: Sequence[tuple[Post, str, str]],
        key: str,
        event: str,
        subject: str,
        enclosed: Enclosed | None = None,
    ) -> int:
        """Returns how many runs it queued, which is none for a repeat."""
        entries = [
            self._starter.on_event(
                tx,
                post,
                f"{key}:{number}",
                task,
                event,
                trigger,
                Cause(key=subject, fresh=trigger == "automation"),
                enclosed,
            )
            for number, (post, task, trigger) in enumerate(takers)
        ]
        return sum(entry is not None for entry in entries)
