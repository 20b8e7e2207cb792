"""The document that an agent's runs keep up to date, and which of its results may leave their conversation."""

from chatagents.domain import scopes
from chatagents.runtime.run import Run
from chatagents.store import knowledge
from chatagents.store.knowledge import Document
from chatagents.store.transaction import Tx

MOST_PASSAGES = 200


def is_company_work(run: Run) -> bool:
    """Whether others may learn what it said: it was said in a shared chat, or the agent's keepers asked for it."""
    agent, person, terms = run.current, run.person, run.assignment
    if agent.audience == "personal" and person.rank != "admin":
        return False
    by_keeper = terms.trigger == "manual" and (person.rank == "admin" or agent.owner in person.handles)
    return by_keeper or not terms.spot.address.direct or bool(terms.cause and terms.cause.official)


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
    scope = own if per in ("person", "chat") or agent.audience == "personal" or not is_company_work(run) else wide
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
