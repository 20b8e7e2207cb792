"""What drawing has in common on every platform."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import pyromark

from chatagents.domain.content import Card

MARKDOWN = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS


class Span(NamedTuple):
    text: str
    style: Literal["plain", "bold", "code"] = "plain"


def spans_of(card: Card) -> list[Span]:
    """The card without its footer and buttons."""
    blocks = [
        [Span(card.title, "bold")] if card.title else [],
        [Span(card.text)] if card.text else [],
        *([Span(f"{name}: ", "bold"), Span(value)] for name, value in card.facts),
        [Span(card.code, "code")] if card.code else [],
    ]
    return [span for block in blocks if block for span in (Span("\n"), *block)][1:]


def rewrite_markdown(markdown: str, rewrite: Callable[[dict[str, Any], bytes], bytes | None]) -> str:
    """Replace the source of each element for which `rewrite(event, source)` gives something."""
    source, position, kept = markdown.encode(), 0, []
    for event, span in pyromark.events_with_range(markdown, options=MARKDOWN):
        if not isinstance(event, dict) or span["start"] < position:
            continue
        if (new := rewrite(dict(event), source[span["start"] : span["end"]])) is not None:
            kept += [source[position : span["start"]], new]
            position = span["end"]
    return b"".join([*kept, source[position:]]).decode()
