"""Finds actions that an answer says were done, with no successful call behind them. It reads English only."""

import re
from collections.abc import Iterable

# What an answer may claim, and words of which one must be in the name or description of a tool that did it.
_DEEDS = {
    "sent|emailed|messaged|forwarded|notified|invited|shared": "send|sent|mail|messag|notif|forward|invit|post|shar",
    "posted|published|tweeted|uploaded": "post|publish|tweet|upload|send",
    "refunded|credited|reimbursed": "refund|credit|reimburs",
    "paid|charged|transferred|purchased|ordered": "pay|charg|transfer|purchas|buy|order",
    "booked|scheduled|reserved|rescheduled": "book|schedul|reserv|calendar|event|remind",
    "cancelled|canceled|revoked|disabled|closed": "cancel|revok|disabl|clos|delet|updat",
    "deleted|erased|wiped": "delet|remov|eras|wip|forget",
    "filed|logged|submitted|registered|saved|recorded": "fil|log|submit|regist|sav|creat|add|rememb|insert|writ",
    "deployed|merged|pushed|restarted|committed": "deploy|merg|push|restart|commit",
    "escalated": "escalat",
    "issued|processed|initiated|placed": "",
}
# These are also what one does to a text, so they count only when their object is a record somewhere.
_ON_RECORDS = {
    "created|opened|added|raised": "creat|open|add|new|insert|fil|writ",
    "updated|changed|assigned|reset|moved|removed": "updat|chang|assign|reset|mov|set|edit|delet|writ",
}
_RECORD = re.compile(
    r"\b(ticket|issue|account|order|record|crm|calendar|password|subscription|database|address|task|lead|deal)s?\b"
)
_ADVERBS = r"(?:(?:just|now|already|also|successfully|gone ahead and|went ahead and) )*"
_BY_THE_AGENT = rf"\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:(?:\w+ed|sent|paid) [^.;]{{0,80}}?(?:,| and) {_ADVERBS})?"
_PASSIVE = rf"\b(?:has|have) {_ADVERBS}been {_ADVERBS}"
_NOT_ASSERTED = re.compile(r"\b(?:if|once|when|whether|until|after|before|unless|as soon as)\b[^,]*$")


def unverified(answer: str, done: Iterable[tuple[str, bool, str]]) -> list[str]:
    """`done` are the calls that succeeded: the tool's name with its description, whether it acts, and its result."""
    calls = [(tool.lower(), acts, result.lower()) for tool, acts, result in done]
    prose = re.sub(r"(?ms)^```.*?^```|^>[^\n]*|[\"“][^\"“”\n]*[\"”]", "", answer)
    sentences = (each.strip() for each in re.split(r"(?<=[.!?])\s+|\n", prose))
    return [sentence for sentence in sentences if not sentence.endswith("?") and _is_unbacked(sentence, calls)]


def _is_unbacked(sentence: str, calls: list[tuple[str, bool, str]]) -> bool:
    plain = re.sub("[*_]", "", sentence.lower().replace("’", "'"))
    for verbs, signs in (_DEEDS | (_ON_RECORDS if _RECORD.search(plain) else {})).items():
        found = re.search(
            rf"(?:({_BY_THE_AGENT}|^\W*(?:done\W+)?)|{_PASSIVE})({verbs})\b(?! (?:on|by|from|at|in) )", plain
        )
        if not found or _NOT_ASSERTED.search(plain[: found.start()]):
            continue
        acted = any(acts and re.search(signs, tool) for tool, acts, _ in calls)
        # "It has been refunded" may only pass on what a look-up said.
        reported = found[1] is None and any(found[2][:4] in result for _, _, result in calls)
        if not (acted or reported):
            return True
    return False
