"""Cuts a document into passages, and a question into the words worth looking for."""

import re
from collections.abc import Iterator

from chatagents.domain.text import one_line, pieces

LONGEST = 900
"""Characters: about what a small embedding model reads."""
MOST_WORDS = 24
_HEADING = re.compile(r"(?:#{1,6} +(.+)|\[((?:Page|Sheet) .+)\]|(.+)\n[-=~^*#]{3,})[ \t]*(?:\n|$)")
# Nearly every passage has these, so looking for them is slow and tells nothing.
_EVERYWHERE = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been but by can could did do does for from get had has have how
        i if in into is it its me my no not of on or our s should so some t than that the their them then there these
        they this to us use using was we were what when where which who why will with would you your""",
    )
)


def passages_of(title: str, text: str) -> Iterator[tuple[str, str]]:
    """Each is a heading, which names the document and the section, and some whole paragraphs."""
    heading, body, in_code = title, "", False
    for paragraph in re.split(r"\n[ \t]*\n|\n(?=#{1,6} |\[Sheet )", text):
        found = None if in_code else _HEADING.match(paragraph := paragraph.strip("\n"))
        in_code ^= paragraph.count("```") % 2 == 1
        if found or len(body) + len(paragraph) > LONGEST:
            yield from _pieces(heading, body)
            body = ""
        if found:
            heading = f"{title} › {one_line(found[1] or found[2] or found[3], 120)}"
        body += f"{paragraph}\n\n"
    yield from _pieces(heading, body)


def _pieces(heading: str, body: str) -> Iterator[tuple[str, str]]:
    return ((heading, piece.strip()) for piece in pieces(body, LONGEST + 100) if piece.strip())


def words_of(question: str) -> list[str]:
    words = list(dict.fromkeys(re.findall(r"[^\W_]{1,60}", question.lower())))
    return ([word for word in words if word not in _EVERYWHERE] or words)[:MOST_WORDS]
