"""Lists and long texts, a page at a time, each small enough for one message on any platform."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from chatagents.domain.content import Card
from chatagents.domain.events import Command
from chatagents.domain.text import one_line, pieces
from chatagents.orchestrator.order import IN_PLACE, Option, Order, RefusalError, SuspendedError

PAGE = 8
LONGEST_ROW = 220
PAGE_OF_TEXT = 1800


class Row(NamedTuple):
    text: str
    option: Option | None = None


def show_list(order: Order, title: str, rows: Sequence[Row], empty: str, *options: Option, footer: str = "") -> None:
    pages = -(-len(rows) // PAGE)
    page = max(0, min(order.command.page, pages - 1))
    title = f"{title} ({page + 1} of {pages})" if pages > 1 else title
    show_page(order, title, rows[page * PAGE : (page + 1) * PAGE + 1], empty, *options, footer=footer, page=page)


def show_page(
    order: Order,
    title: str,
    rows: Sequence[Row],
    empty: str,
    *options: Option,
    footer: str = "",
    page: int | None = None,
) -> None:
    """`rows` are this page's, and one more if there is another page."""
    shown = rows[:PAGE]
    text = (
        "\n".join(f"• {one_line(row.text, LONGEST_ROW)}" for row in shown if row.text) if rows else order.spelled(empty)
    )
    turning = _turning(order, order.command.page if page is None else page, len(rows) > PAGE)
    own = [row.option for row in shown if row.option]
    order.say(Card(text, title, footer=order.spelled(footer)), *own, *turning, *options)


def show_text(order: Order, card: Card, *options: Option) -> None:
    """The card, with its `code` in pages."""
    pages = list(pieces(card.code, PAGE_OF_TEXT))
    page = min(order.command.page, len(pages) - 1)
    title = f"{card.title} ({page + 1} of {len(pages)})" if pages[1:] else card.title
    order.say(
        replace(card, title=title, code=pages[page].rstrip()), *_turning(order, page, page + 1 < len(pages)), *options
    )


def pick(order: Order, question: str, choices: Iterable[tuple[str, str]], none: str) -> NoReturn:
    """Offer buttons for a missing last argument. Each choice is a label and what it adds to the command."""
    name, rest = order.command.name, order.command.rest
    if not (rows := [Row("", (label, Command(name, f"{rest} {words}".strip()))) for label, words in choices]):
        raise RefusalError(none)
    show_list(order, question, rows, "")
    raise SuspendedError


def _turning(order: Order, page: int, more: bool) -> list[Option]:
    steps = [("‹ Back", page - 1)] * (page > 0) + [("Next ›", page + 1)] * more
    return [(label, Command(order.command.name, order.command.rest, to, replaces=IN_PLACE)) for label, to in steps]
