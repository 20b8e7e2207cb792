"""Keeps what a run has read in private from leaving in a web address that the model made up."""

import re
from collections.abc import Iterator
from typing import Any

from chatagents.domain.steps import Briefed, Decision, Enclosure, Input, Reply, Result, Step
from chatagents.runtime.run import Run

WARNING = "This run has read private data, and the agent composed this request itself. Check what it would send."
_ADDRESS = re.compile(r"[^\s<>\"“”`\[\]]*\w\.\w[^\s<>\"“”`\[\]]*")


def has_read_private(run: Run) -> bool:
    """Through its callers and its earlier turns too. Nobody knows what went into a summary."""
    return any(each.history.summary or any(map(_is_private, _steps(each))) for each in run.lineage())


def is_composed(run: Run, address: str) -> bool:
    """Whether it stands nowhere in the person's words, the briefing, or a page that was fetched."""
    texts = [each.agent.briefing for each in run.lineage()]
    for each in run.lineage():
        steps = list(_steps(each))
        fetches = {
            call.id for step in steps if isinstance(step, Reply) for call in step.calls if call.tool == "fetch_url"
        }
        texts += (step.text for step in steps if isinstance(step, Input | Decision) and step.typed)
        texts += (step.text for step in steps if isinstance(step, Result) and step.ok and step.call in fetches)
    return _plain(address) not in {
        spelling for text in texts for found in _ADDRESS.findall(text) for spelling in _spellings(found)
    }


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
