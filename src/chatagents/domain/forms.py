"""Forms, as the core describes them. A platform shows one whole, or a question at a time."""

import contextlib
import re
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from chatagents.domain.secrets import SHORTEST_MASKED, credentials_in
from chatagents.domain.text import QUOTES, unquoted

Kind = Literal["line", "text", "file", "choice", "url", "secret", "number", "integer", "date", "email"]
LONGEST_LINE = 1000
LONGEST_SECRET = 8000


class Field(Struct, frozen=True, omit_defaults=True):
    name: str
    label: str
    kind: Kind = "line"
    hint: str = ""
    choices: tuple[str, ...] = ()
    optional: bool = False


class Form(Struct, frozen=True, omit_defaults=True):
    title: str
    fields: tuple[Field, ...]


def as_number(typed: str) -> float:
    """Takes $5, 1,000 and 0,5."""
    text = typed.strip(QUOTES + "$€£ ").rstrip(".")
    text = text.replace(",", "") if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text) else text.replace(",", ".")
    if not re.fullmatch(r"-?(\d{1,15}(\.\d*)?|\.\d+)", text, re.ASCII):
        raise ValueError("This is not a number. Write it like 25 or 0.50.")
    return float(text)


def _as_date(typed: str) -> str:
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,", "", typed.rstrip("."))
    spellings = (
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %B %Y",
        "%d %b %Y",
        "%B %d %Y",
        "%b %d %Y",
    )
    readings = set()
    for spelling in spellings:
        with contextlib.suppress(ValueError):
            readings.add(datetime.strptime(text, spelling).date().isoformat())
    if len(readings) != 1:
        raise ValueError(f"This {'could be two days' if readings else 'is not a date'}. Write it like 2027-03-01.")
    return readings.pop()


def accepted(kind: Kind, typed: str) -> str:
    """The answer without what a phone adds. Raises ValueError, which names the fix and never the answer."""
    text = typed.strip() if kind in ("text", "file") else unquoted(typed)
    if not text:
        raise ValueError("This can't be empty.")
    if kind in ("number", "integer"):
        if (number := as_number(text)) != int(number) and kind == "integer":
            raise ValueError("This must be a whole number.")
        return str(int(number) if number == int(number) else number)
    if kind == "date":
        return _as_date(text)
    if kind == "email" and not re.fullmatch(r"[^@\s]{1,64}@[^@\s.]{1,63}(\.[^@\s.]{1,63})+", text):
        raise ValueError("This is not a mail address. Write it like ana@shop.example.")
    if kind == "secret" and not (SHORTEST_MASKED <= len(text) <= LONGEST_SECRET and text.isprintable()):
        raise ValueError(f"A secret is one line of {SHORTEST_MASKED} to {LONGEST_SECRET:,} characters. Copy it again.")
    if kind in ("line", "url") and len(text) > LONGEST_LINE:
        raise ValueError(f"Keep this under {LONGEST_LINE:,} characters.")
    if kind == "url" and not (re.match(r"https?://\S+$", text, re.IGNORECASE) and urlsplit(text).hostname):
        raise ValueError("This is not a web address. Start it with https://.")
    if kind == "url" and credentials_in(text):
        raise ValueError("This address holds a credential. Leave that out, or write ${secret:NAME} in its place.")
    return " ".join(text.split()) if kind == "line" else text
