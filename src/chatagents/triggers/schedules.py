"""Schedules and reminders. One transaction advances a schedule and queues its due time, so each runs once."""

import hashlib

from msgspec.structs import replace

from chatagents.domain import times
from chatagents.domain.agent import Agent
from chatagents.domain.people import Person
from chatagents.domain.steps import Cause
from chatagents.domain.text import one_line
from chatagents.orchestrator.core import Core
from chatagents.store import audit, triggers
from chatagents.store.transaction import Tx, to_json
from chatagents.store.triggers import Trigger
from chatagents.triggers.starting import BlockedError, Starter, is_busy, post_of

MOST_FOR_A_PERSON = 100
LATE_AFTER, NEW_AND_JUST_PAST = 300, 3600


def no_room(tx: Tx, person: Person, more: int = 1) -> str:
    """The refusal, if that many more would be too many."""
    is_full = (
        person.rank != "admin" and len(triggers.of_person(tx, person.handles, "schedule")) + more > MOST_FOR_A_PERSON
    )
    return f"A member can have {MOST_FOR_A_PERSON} schedules. `/schedule remove` makes room." * is_full


def names_of(agent: Agent) -> list[str]:
    """A schedule stays the same one for as long as its time and task do."""
    terms = [(each.cron, each.at, each.timezone, each.task, each.to) for each in agent.schedules]
    numbered = (to_json([each, terms[:number].count(each)]) for number, each in enumerate(terms))
    return [hashlib.blake2b(each.encode(), digest_size=8).hexdigest() for each in numbered]


def follow_definition(tx: Tx, agent: Agent, usual_zone: str) -> None:
    rows = {row.name: row for row in triggers.of_agent(tx, agent.id, "schedule") if row.name}
    for name, schedule in zip(names_of(agent), agent.schedules, strict=True):
        zone, (who, to) = schedule.timezone or usual_zone, agent.aim_of(schedule)
        old = rows.pop(name, None)
        row = replace(
            old or Trigger(agent.id, "schedule", name, text=schedule.task, cron=schedule.cron),
            who=who,
            to=to,
            zone=zone,
        )
        if not old or (old.zone != zone and old.due and old.due > tx.now):
            due = times.next_after(row.cron, zone, tx.now) if row.cron else times.moment_of(schedule.at, zone)
            row = replace(row, due=due if due and due > tx.now - NEW_AND_JUST_PAST else None)
        if row != old:
            triggers.put(tx, row)
    for row in rows.values():
        triggers.drop(tx, row)


def fire(core: Core, starter: Starter, tx: Tx, row: Trigger) -> None:
    """Every due time that has passed by now is covered by this one run."""
    due = row.due or tx.now
    following = times.next_after(row.cron, row.zone, tx.now) if row.cron else None
    if is_busy(tx, row):
        row, following = (replace(row, count=row.count + 1), following) if row.cron else (row, tx.now + 60)
    else:
        try:
            late = f", which was due on {times.shown(due, row.zone)}" * (tx.now > due + LATE_AFTER)
            row = start(core, starter, tx, row, f"schedule:{row.id}:{due:.0f}", late)
        except BlockedError as error:
            _report(core, tx, row, str(error))
            row = replace(row, problem=str(error))
    if following or row.name:
        triggers.put(tx, replace(row, due=following))
    else:
        triggers.drop(tx, row)


def start(core: Core, starter: Starter, tx: Tx, row: Trigger, key: str, remark: str = "") -> Trigger:
    post = post_of(core, tx, core.roster.by_id[row.agent], row.who, row.to, row.place)
    heading = "A reminder that you set" if row.by_agent else "A scheduled task"
    text, trigger = f"({heading}{remark}.)\n{row.text}", "reminder" if row.by_agent else "schedule"
    entry = starter.start(
        tx, post, key, row.text if post.agent.steps else text, trigger, Cause(row.id, official=bool(row.name))
    )
    return replace(row, event=entry.id if entry else 0, run=0, last=tx.now, problem="")


def _report(core: Core, tx: Tx, row: Trigger, problem: str) -> None:
    """Once, and not at every due time."""
    agent, person = core.roster.by_id[row.agent], core.roster.person_by_handle(tx, row.who)
    if problem == row.problem:
        return
    audit.record(tx, "schedule_blocked", actor=person.id or None, agent=agent.slug, schedule=row.id)
    if person.admitted:
        core.voice.tell_person(tx, person, f"Schedule {row.id} did not run: “{one_line(row.text, 500)}”. {problem}")
    elif row.name:
        core.voice.tell_admins(tx, f"Schedule {row.id} of {agent.title} did not run. {problem}")
