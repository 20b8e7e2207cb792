"""Where a run's result goes besides its chat: to other agents, up the hierarchy, into a document, to a webhook."""

import contextlib
from datetime import UTC, datetime

from chatagents.domain import scopes
from chatagents.domain.outcomes import Answered, Failed, Outcome, OutOfBudget
from chatagents.domain.steps import Cause
from chatagents.domain.text import one_line
from chatagents.domain.triggers import MOST_HAND_OFFS
from chatagents.orchestrator.access import is_private_in, may_manage
from chatagents.orchestrator.core import Core, Visit
from chatagents.resources.knowledge import living
from chatagents.resources.knowledge.passages import passages_of
from chatagents.runtime.run import Run
from chatagents.store import audit, holdings
from chatagents.store.transaction import Tx, to_json
from chatagents.triggers.automations import Automations
from chatagents.triggers.deliveries import Deliveries
from chatagents.triggers.starting import BlockedError, Post, Starter, post_of


def posts(run: Run) -> bool:
    """What a person has asked for themselves always comes back to them."""
    return run.current.outputs.chat or not (run.assignment.cause and run.assignment.cause.official)


class Outputs:
    def __init__(self, core: Core, starter: Starter, automations: Automations, deliveries: Deliveries) -> None:
        self._core, self._starter, self._automations, self._deliveries = core, starter, automations, deliveries

    def ended(self, visit: Visit, run: Run, outcome: Outcome) -> None:
        if (
            not isinstance(outcome, Answered | Failed | OutOfBudget)
            or run.assignment.muted
            or run.assignment.is_test
            or run.agent.is_system
        ):
            return
        tx, agent, terms = visit.tx, run.current, run.assignment
        text = outcome.text if isinstance(outcome, Answered) else outcome.sentence
        line = (*(terms.cause.line if terms.cause else ()), agent.slug)
        if isinstance(outcome, Answered) and text:
            for report in filter(None, (holdings.get(tx, number) for number in run.reports_seen)):
                holdings.drop(tx, report)
            for slug in agent.on_success:
                self._hand_off(visit, run, slug, text, line)
            if agent.outputs.inbox and terms.is_errand:
                self._report(tx, run, text)
            if document := living.document_of(run, self._core.roster.is_exposed(terms.spot)):
                self._core.resources.library.put(tx, document, list(passages_of(document.title, text)))
        self._announce(tx, run, outcome, text * living.is_official(run), line)

    def remembered(self, tx: Tx, run: Run, text: str, scope: str) -> None:
        if not (agent := run.current).outputs.memory_note:
            return
        may_read = scope == scopes.AGENT_WIDE or agent.owner in run.person.handles
        note = f"{agent.title} saved a memory{f': {text}' if may_read else ' in a conversation with someone else.'}"
        if not agent.owner:
            self._core.voice.tell_admins(tx, note)
        elif (owner := self._core.roster.person_by_handle(tx, agent.owner)).admitted:
            self._core.voice.tell_person(tx, owner, note)

    def _hand_off(self, visit: Visit, run: Run, slug: str, text: str, line: tuple[str, ...]) -> None:
        tx, cause, next_agent = visit.tx, run.assignment.cause, self._core.roster.agent(slug)
        if refusal := self._why_not(visit, run, slug, line):
            audit.record(tx, "hand_off_refused", actor=run.person.id, agent=run.agent.slug, to=slug, run=run.id)
            visit.tell(f"{run.agent.title} could not hand its result on. {refusal}")
            return
        task = f"{run.agent.title} has finished, and hands you its result. {self._starter.quoted(text)}"
        # Anyone can hand off to an agent that they may use, and that must not make them its keeper.
        is_official = living.is_official(run) and (
            may_manage(next_agent, run.person) or next_agent.owner == run.current.owner
        )
        following = Cause(official=is_official, line=line, key=cause.key if cause else "")
        post = Post(next_agent, run.person, visit.spot)
        self._starter.start(
            tx, post, f"hand-off:{run.id}:{next_agent.id}", text if next_agent.steps else task, "hand-off", following
        )

    def _why_not(self, visit: Visit, run: Run, slug: str, line: tuple[str, ...]) -> str | None:
        if slug in line:
            return "That would be a loop."
        if len(line) > MOST_HAND_OFFS:
            return f"{MOST_HAND_OFFS} in a row are the most."
        place, next_agent = visit.spot.address, self._core.roster.agent(slug)
        with contextlib.suppress(BlockedError):  # Its reason could name an agent that this person may not know of.
            post_of(self._core, visit.tx, next_agent, run.person.handles[0], place.handle, place)
            if not is_private_in(next_agent, place) or next_agent.team == run.current.team:
                return None
        return "The next agent can't work for you here."

    def _report(self, tx: Tx, run: Run, text: str) -> None:
        """Only official work goes up the hierarchy. A person's own stays in their inbox."""
        roster, agent, is_shared = self._core.roster, run.current, living.is_official(run)
        boss = roster.agents.get(agent.reports_to or "") if is_shared else None
        owner = roster.person_by_handle(tx, agent.owner) if agent.owner and is_shared else run.person
        reader = owner if owner.id and may_manage(agent, owner) else run.person
        holder, scope = (boss.id, scopes.AGENT_WIDE) if boss else (agent.id, scopes.of_person(reader.id))
        holdings.add_report(tx, holder, scope, agent.title, text, reader.id)
        if not (boss or (posts(run) and reader.id == run.person.id)):
            self._core.voice.tell_person(tx, reader, f"{agent.title} has left a report in your `/inbox`.")

    def _announce(self, tx: Tx, run: Run, outcome: Outcome, text: str, line: tuple[str, ...]) -> None:
        agent, key = run.current, f"run_{run.id}_{run.journal.event}"
        ending = "success" if isinstance(outcome, Answered) else "failure" if isinstance(outcome, Failed) else "budget"
        facts = {"agent": agent.slug, "trigger": run.assignment.trigger, "usd": round(run.usage.usd, 6), "text": text}
        if agent.outputs.webhook and ending in agent.outputs.events:
            when = datetime.fromtimestamp(tx.now, UTC).isoformat(timespec="seconds")
            data = facts | {"run": run.id, "tokens": run.usage.tokens}
            self._deliveries.add(tx, agent, key, to_json({"type": f"run.{ending}", "timestamp": when, "data": data}))
        event = "finished" if ending == "success" else "failed"
        listeners = [
            (other, number, each)
            for other, number, each in self._automations.waiting_for(event)
            if each.agent in (None, agent.slug) and other.slug not in line and len(line) <= MOST_HAND_OFFS
        ]
        if listeners:
            words = f"Run {run.id} of {one_line(agent.title, 64)} {event}.\n{text}".strip()
            self._automations.happened(tx, listeners, key, facts, words, line)
