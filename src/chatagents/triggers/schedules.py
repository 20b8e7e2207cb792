"""Schedules and reminders. One transaction advances a schedule and queues its due time, so each runs once."""

import hashlib

from msgspec.structs import replace

from chatagents.domain import times
from chatagents.domain.agent import Agent
from chatagents.domain.steps import Cause
from chatagents.domain.text import one_line
from chatagents.domain.triggers import Schedule
from chatagents.orchestrator.core import Core
from chatagents.store import audit, triggers
from chatagents.store.transaction import Tx, to_json
from chatagents.store.triggers import Trigger
from chatagents.triggers.starting import BlockedError, Starter, is_busy, post_of

MOST_FOR_A_PERSON = 100
LATE_AFTER, NEW_AND_JUST_PAST = 300, 3600


def row_for(agent: Agent, schedule: Schedule, usual_zone: str, now: float) -> Trigger:
    zone, (who, to) = schedule.timezone or usual_zone, agent.aim_of(schedule)
    name = hashlib.blake2b(to_json([schedule.model_dump(), zone, who, to]).encode(), digest_size=8).hexdigest()
    due = next(times.times_after(schedule.cron, zone, now)) if schedule.cron else times.moment_of(schedule.at, zone)
    row = Trigger(agent.id, "schedule", name, who, to, text=schedule.task, cron=schedule.cron, zone=zone)
    return replace(row, due=due if due > now - NEW_AND_JUST_PAST else None)


def follow_definition(tx: Tx, agent: Agent, usual_zone: str) -> None:
    """A schedule that has not changed keeps its row, and so its due time."""
    wanted = {row.name: row for row in (row_for(agent, each, usual_zone, tx.now) for each in agent.schedules)}
    for row in triggers.of_agent(tx, agent.id, "schedule"):
        if row.name and not wanted.pop(row.name, None):
            triggers.drop(tx, row)
    for row in wanted.values():
        triggers.put(tx, row)


def fire(core: Core, starter: Starter, tx: Tx, row: Trigger) -> None:
    """Every due time that has passed by now is covered by this one run."""
    due = row.due or tx.now
    following = next(times.times_after(row.cron, row.zone, tx.now), None) if row.cron else None
    if is_busy(tx, row):
        row = replace(row, count=row.count + 1)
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
    entry = starter.start(tx, post, key, text, trigger, Cause(row.id, official=bool(row.name)))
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
