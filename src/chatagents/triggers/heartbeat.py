"""At each beat an agent reviews what is open with each person, apart from every other. What it says is a note."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from chatagents.domain import times
from chatagents.domain.address import Address
from chatagents.domain.agent import Agent
from chatagents.domain.prompts import Question
from chatagents.domain.steps import Cause
from chatagents.domain.text import duration_words, one_line
from chatagents.domain.triggers import Heartbeat
from chatagents.orchestrator.core import Core
from chatagents.runtime.run import Run
from chatagents.store import audit, holdings, prompts, runs, triggers
from chatagents.store.transaction import Tx
from chatagents.store.triggers import Trigger
from chatagents.triggers.starting import BlockedError, Starter, is_busy, post_of

NOTHING = "NOTHING"
MOST_ITEMS = 20
REVIEW = (
    "(Your heartbeat. Nobody has written.) Review what is open with this person. Write to them only if it is worth "
    f"an interruption, and close what is done. Otherwise answer only {NOTHING}."
)

Whose = tuple[int, str, Address | None]
"""A person, a chat, and the very place in it if that is known."""


def follow_definition(tx: Tx, agent: Agent) -> None:
    row = triggers.named(tx, agent.id, "heartbeat")
    if agent.heartbeat:
        row = row or Trigger(agent.id, "heartbeat")
        triggers.put(tx, replace(row, due=min(row.due or math.inf, tx.now + agent.heartbeat.every)))
    elif row:
        triggers.drop(tx, row)


def beat(core: Core, starter: Starter, tx: Tx, row: Trigger) -> None:
    agent = core.roster.by_id[row.agent]
    if not agent.heartbeat:
        return triggers.drop(tx, row)
    begins, ends = _quiet(core, agent.heartbeat, tx.now)
    is_quiet = begins <= tx.now
    triggers.put(
        tx, replace(row, due=ends) if is_quiet else replace(row, due=tx.now + agent.heartbeat.every, last=tx.now)
    )
    for whose, items in () if is_quiet else _open_items(core, tx, agent).items():
        with contextlib.suppress(BlockedError):
            _review(core, starter, tx, agent, whose, items)
    return None


def hold(core: Core, tx: Tx, run: Run, row: Trigger, text: str) -> None:
    """Keep what a review has said until it may be sent."""
    if (heartbeat := run.current.heartbeat) and text.strip(" .*`\n").upper() not in ("", NOTHING):
        due = max(tx.now, min(row.last + heartbeat.gap, _last_window(core, heartbeat, tx.now)))
        triggers.put(tx, replace(row, text=text, due=due, ends=tx.now + heartbeat.expires))


def send(core: Core, tx: Tx, row: Trigger) -> None:
    agent, sent = core.roster.by_id[row.agent], replace(row, text="", due=None)
    begins, ends = _quiet(core, agent.heartbeat, tx.now) if agent.heartbeat else (math.inf, math.inf)
    if begins <= tx.now and ends <= row.ends:
        triggers.put(tx, replace(row, due=ends))
        return
    with contextlib.suppress(BlockedError):
        if agent.heartbeat and tx.now < begins and tx.now <= row.ends:
            post = post_of(core, tx, agent, row.who, row.to, row.place)
            core.voice.answer(tx, post.spot, agent, row.text)
            runs.join_history(tx, row.run)
            core.invite_reply(tx, *post)
            triggers.put(tx, replace(sent, last=tx.now))
            return
    audit.record(tx, "note_expired", actor=None, agent=agent.slug, run=row.run)
    triggers.put(tx, sent)


def _quiet(core: Core, heartbeat: Heartbeat, now: float) -> tuple[float, float]:
    zone = heartbeat.timezone or core.roster.rules.settings.timezone
    return times.next_quiet(heartbeat.quiet, zone, now) if heartbeat.quiet else (math.inf, math.inf)


def _last_window(core: Core, heartbeat: Heartbeat, now: float) -> float:
    """From then until the quiet hours, one note goes out whatever the gap."""
    return _quiet(core, heartbeat, now)[0] - min(heartbeat.every, heartbeat.gap)


def _review(core: Core, starter: Starter, tx: Tx, agent: Agent, whose: Whose, items: list[str]) -> None:
    person, to, place = core.roster.person_by_id(tx, whose[0]), *whose[1:]
    post = post_of(core, tx, agent, person.handles[0], to, place)
    # One row for each chat, so that its throttle holds however many people have something open there.
    row = triggers.named(tx, agent.id, "note", to) or triggers.put(tx, Trigger(agent.id, "note", to))
    assert agent.heartbeat
    if row.text or is_busy(tx, row) or row.last >= _last_window(core, agent.heartbeat, tx.now):
        return
    said = f"\nYou last wrote here unasked {duration_words(tx.now - row.last)} ago." if row.last else ""
    text = "\n".join([REVIEW + said, *items[:MOST_ITEMS]])
    cause = Cause(row.id, fresh=True, quiet=True)
    if entry := starter.start(tx, post, f"heartbeat:{row.id}:{tx.now}", text, "heartbeat", cause):
        asked = replace(row, who=person.handles[0], to=to, place=place, event=entry.id, run=0, count=row.count + 1)
        triggers.put(tx, asked)


def _open_items(core: Core, tx: Tx, agent: Agent) -> dict[Whose, list[str]]:
    """In each chat, those of one person and place: they take turns from beat to beat."""
    found: dict[str, dict[Whose, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (person, to, place), item in _each_item(core, tx, agent):
        found[to][person, to, place].append(item)
    chosen = {}
    for to, groups in found.items():
        row = triggers.named(tx, agent.id, "note", to)
        whose = list(groups)[(row.count if row else 0) % len(groups)]
        chosen[whose] = groups[whose]
    return chosen


def _each_item(core: Core, tx: Tx, agent: Agent) -> Iterator[tuple[Whose, str]]:
    for row in triggers.of_agent(tx, agent.id, "follow_up"):
        if row.began <= tx.now:
            person = core.roster.person_by_handle(tx, row.who).id
            yield (
                (person, row.to, row.place),
                f"Follow-up {row.id}, for {duration_words(tx.now - row.began)}: {row.text}",
            )
    for prompt in prompts.open_of_kind(tx, Question):
        if prompt.agents[0] == agent.slug:
            place, age = prompt.spot.address, duration_words(tx.now - prompt.opened_at)
            yield (prompt.person, place.handle, place), f"Unanswered for {age}: {one_line(prompt.card.text, 300)}"
    for work in holdings.work_for(tx, agent.id):
        handle = core.roster.person_by_id(tx, work.person).handles[0]
        to = work.scope.removeprefix("chat:") if work.scope.startswith("chat:") else handle
        yield (work.person, to, None), f"Item {work.id} in your inbox."
