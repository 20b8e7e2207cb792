"""Keeps credentials out of models, chats, logs and records."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

# Anything shorter would also blank out ordinary words and numbers.
SHORTEST_MASKED = 8
MASK = "[secret]"
REFERENCE = re.compile(r"\$\{secret:([\w-]+)\}", re.IGNORECASE)
"""Stands for a value in the vault."""

# Keys whose makers gave them a shape: OpenAI and its imitators, Stripe, Slack, GitHub, Google and Telegram.
_KEY = re.compile(
    r"(?<![\w-])(?:sk-|[rs]k_live_|xox[abp]-|xapp-|gh[opsu]_|github_pat_|AIza|\d{6,12}:AA)(?=[\w-]*\d)[\w-]{30,}",
    re.ASCII,
)


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._spellings: set[str] = set()
        self._pattern = re.compile("(?!)")
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        """Nothing is ever taken out: a replaced secret may still work."""
        spellings = {
            spelling
            for value in values
            if len(value) >= SHORTEST_MASKED
            for spelling in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.replace("/", "\\/"))
        }
        if not spellings <= self._spellings:
            self._spellings |= spellings
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True))))

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def mask_typed(self, text: str) -> str:
        """For what people type, where a key may be one that the service has never been given."""
        return _KEY.sub(MASK, self.mask(text))
