"""What outlasts an agent's runs: the document that they keep up to date, and the reports that wait for them."""

import itertools

from chatagents.domain import scopes
from chatagents.runtime.run import Run
from chatagents.store import holdings, knowledge
from chatagents.store.holdings import Holding
from chatagents.store.knowledge import Document
from chatagents.store.transaction import Tx

MOST_PASSAGES, MOST_REPORTED = 200, 24_000


def is_official(run: Run) -> bool:
    """Whether the agent's keepers asked for it. A member's personal agent works only for them."""
    agent, person, terms = run.current, run.person, run.assignment
    by_keeper = terms.trigger == "manual" and (person.rank == "admin" or agent.owner in person.handles)
    return (by_keeper or bool(terms.cause and terms.cause.official)) and (
        agent.audience != "personal" or person.rank == "admin"
    )


def takes_reports(run: Run, exposed: bool) -> bool:
    """Only where its keepers have chosen both the task and the chat."""
    cause = run.assignment.cause
    return not exposed and run.assignment.trigger == "schedule" and bool(cause and cause.official)


def reports(tx: Tx, run: Run) -> list[Holding]:
    """The oldest that fit a prompt. The rest wait for the next run."""
    waiting = holdings.of_agent(tx, run.agent.id, [scopes.AGENT_WIDE], "report")
    sizes = itertools.accumulate(each.size for each in waiting)
    return [each for each, size in zip(waiting, sizes, strict=True) if size <= MOST_REPORTED]


def document_of(run: Run, exposed: bool) -> Document | None:
    agent, terms = run.current, run.assignment
    if not (agent.outputs.document and terms.is_errand) or terms.is_quiet or exposed:
        return None
    per, teams, key = agent.outputs.per, sorted(run.person.teams), terms.cause.key if terms.cause else ""
    own, wide = (
        scopes.of_place(run.person, terms.spot.address),
        scopes.of_team(agent.team) if agent.team else scopes.COMPANY,
    )
    if per == "team":
        wide = wide if agent.team else scopes.of_team(teams[0]) if teams else own
    scope = own if per in ("person", "chat") or agent.audience == "personal" or not is_official(run) else wide
    # What is written in a shared chat stays there, so each person has a document of their own in it.
    about = key if per == "key" else run.person.name if per == "person" and not terms.spot.address.direct else ""
    title = f"{agent.outputs.document}: {about}" if about else agent.outputs.document
    return Document(title, f"{title}, kept by {agent.slug}", scope, next(iter(agent.knowledge.categories), ""))


def reminder(tx: Tx, document: Document) -> str:
    old = knowledge.by_source(tx, document.scope, document.source)
    text = knowledge.opening(tx, old.id, MOST_PASSAGES).replace("</document>", "") if old else ""
    return (
        f"Your answer replaces the document “{document.title}”, "
        f"so write all of it. It now reads:\n<document>\n{text}\n</document>"
    )
