"""Forms, as the core describes them. A platform shows one whole, or a question at a time."""

import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from chatagents.domain.secrets import SHORTEST_MASKED, credentials_in
from chatagents.domain.text import unquoted

Kind = Literal["line", "text", "file", "choice", "url", "secret"]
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


def accepted(kind: Kind, typed: str) -> str:
    """The answer without what a phone adds. Raises ValueError, which names the fix and never the answer."""
    text = typed.strip() if kind in ("text", "file") else unquoted(typed)
    if not text:
        raise ValueError("This can't be empty.")
    if kind == "secret" and not (SHORTEST_MASKED <= len(text) <= LONGEST_SECRET and text.isprintable()):
        raise ValueError(f"A secret is one line of {SHORTEST_MASKED} to {LONGEST_SECRET:,} characters. Copy it again.")
    if kind in ("line", "url") and len(text) > LONGEST_LINE:
        raise ValueError(f"Keep this under {LONGEST_LINE:,} characters.")
    if kind == "url" and not (re.match(r"https?://\S+$", text, re.IGNORECASE) and urlsplit(text).hostname):
        raise ValueError("This is not a web address. Start it with https://.")
    if kind == "url" and credentials_in(text):
        raise ValueError("This address holds a credential. Leave that out, or write ${secret:NAME} in its place.")
    return " ".join(text.split()) if kind == "line" else text
