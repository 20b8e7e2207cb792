"""Finds the time in what a person has typed after `/schedule add AGENT`."""

import re

from chatagents.admin.words import Words
from chatagents.domain import times
from chatagents.domain.text import QUOTES, unquoted
from chatagents.orchestrator.order import Order, RefusalError

LONGEST_WHEN = 12
_ZONE = r"(?:africa|america|antarctica|asia|atlantic|australia|europe|indian|pacific|us|etc)/\S+|utc"
# A time that goes on in a way that cannot be read must not pass as its first words.
_GOES_ON = re.compile(
    r"(?:[A-Z]{1,3}T|UTC|MSK)\b|(?i:(?:(?:at|and|or|on(?: the)?) )?[\d*]|\w+/\w+|(?:\w+ ){1,2}time\b"
    r"|(?:at|except|until|from|between|every|starting|in the|o.clock|sharp|morning|afternoon|evening|night|utc|gmt)\b)"
)


def understood(order: Order, text: str) -> tuple[times.When, str]:
    """With its zone. Raises ValueError."""
    zone, text = order.rules.settings.timezone, unquoted(text)
    if found := re.fullmatch(rf"(.+?),? (?:in )?({_ZONE})", text.rstrip(".,:"), re.IGNORECASE):
        text, zone = found[1], times.zone_named(found[2])
    return times.understood(text, order.tx.now, zone), zone


def when_and_task(order: Order, words: Words) -> dict[str, str]:
    """Without quotes, the time is as many of the first words as make one."""
    if words.rest[0] in QUOTES:
        when = words.take_as_typed()
        when += f" {words.take()}" if re.fullmatch(_ZONE, words.peek()) else ""
        return {"when": when, "task": unquoted(words.rest)}
    parts = words.rest.split(maxsplit=LONGEST_WHEN)
    problem = (
        f"I can't tell which words are the time, so put it in quotes. {times.EXAMPLES} A zone is like Europe/Zurich."
    )
    for count in range(min(len(parts), LONGEST_WHEN), 0, -1):
        when, task = " ".join(parts[:count]), "".join(words.rest.split(maxsplit=count)[count:])
        try:
            understood(order, when)
        except ValueError as error:
            problem = problem if isinstance(error, times.UnclearError) else str(error)
            continue
        has_time_later = re.search(r"(?i)\bat \d", task) and not re.search(r"(?i)\d|noon|hour|min|mid", when)
        if not (_GOES_ON.match(task) or has_time_later):
            return {"when": when, "task": unquoted(task)}
        break
    raise RefusalError(problem)
