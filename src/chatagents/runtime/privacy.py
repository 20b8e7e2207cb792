"""Keeps what a run has read in private from reaching others: by a shared history, or a web address."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from chatagents.domain.steps import Briefed, Decision, Enclosure, Input, PastRun, Reply, Result, Step
from chatagents.runtime.run import Run

WARNING = "This run has read private data, and the agent composed this request itself. Check what it would send."
WITHHELD = "(This result is not shown here. Call the tool again if you need it.)"
_WORD = re.compile(r"[^\s<>\"“”`\[\]]+")


def without_private_results(past: PastRun) -> PastRun:
    hidden = (
        replace(step, text=WITHHELD) if isinstance(step, Result) and step.private else step for step in past.steps
    )
    return replace(past, steps=list(hidden))


def withhold_from_history(run: Run, exposed: bool) -> None:
    """A chat shares its answers, but not what tools read for one person, or before outsiders came."""
    if not run.assignment.spot.address.direct:
        reader = None if exposed and run.person.admitted else run.person.id
        run.history.runs = [
            past if past.person == reader else without_private_results(past) for past in run.history.runs
        ]


def has_read_private(run: Run) -> bool:
    """Through its callers and its earlier turns too. Nobody knows what went into a summary."""
    return any(each.history.summary or any(map(_is_private, _steps(each))) for each in run.lineage())


def is_composed(run: Run, address: str) -> bool:
    """Whether it stands nowhere in the person's words, the briefing, or a page that was fetched."""
    texts = [f"{each.agent.briefing} {json.dumps(each.agent.steps)}" for each in run.lineage()]
    for each in run.lineage():
        steps = list(_steps(each))
        fetches = {
            call.id for step in steps if isinstance(step, Reply) for call in step.calls if call.tool == "fetch_url"
        }
        texts += (step.text for step in steps if isinstance(step, Input | Decision) and step.typed)
        texts += (step.text for step in steps if isinstance(step, Result) and step.ok and step.call in fetches)
    wanted = _plain(address)
    return not any(
        wanted in _spellings(word) for text in texts if wanted in text for word in _WORD.findall(text) if wanted in word
    )


def addresses_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from re.findall(r"(?is)\A\s*(?:https?:|www\.).*", value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from addresses_in(item)


def _steps(run: Run) -> Iterator[Step]:
    return (step for steps in (*(past.steps for past in run.history.runs), run.steps) for step in steps)


def _is_private(step: Step) -> bool:
    return isinstance(step, Enclosure) or (isinstance(step, Result | Briefed) and step.private)


def _spellings(found: str) -> set[str]:
    """As it may be meant, in brackets or at the end of a sentence."""
    bare = found.lstrip("('").rstrip(".,;:!?'")
    return set(map(_plain, (found, bare, bare.removesuffix(")"))))


def _plain(address: str) -> str:
    return re.sub(r"^https?://", "", address.strip()).removesuffix("/")
