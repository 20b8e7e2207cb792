"""What each agent remembers of each conversation: a summary, and the runs after it."""

import itertools

from sqlalchemy import bindparam, case, select, update

from chatagents.domain.steps import History, PastRun
from chatagents.domain.text import storable
from chatagents.store.runs import step_from, steps_with_text
from chatagents.store.tables import histories, runs, steps, texts
from chatagents.store.transaction import Statement, Tx, binds, upserting

_in_conversation = histories.c.conversation_id == bindparam("conversation")
_this = _in_conversation & (histories.c.agent_id == bindparam("agent"))

# Of a briefing, a later turn needs to know only that it was private.
_is_briefing = steps.c.kind == "Briefed"
_body = case((_is_briefing, ""), else_=texts.c.body).label("body")

_GET = Statement(select(histories).where(_this))
_RUNS = Statement(
    select(runs.c.id, runs.c.position, runs.c.status, runs.c.person_id, steps.c.data, _body)
    .select_from(steps_with_text.join(runs, runs.c.id == steps.c.run_id))
    .where(
        runs.c.conversation_id == bindparam("conversation"),
        runs.c.agent_id == bindparam("agent"),
        runs.c.position > bindparam("after"),
        runs.c.id != bindparam("besides"),
        ~_is_briefing | steps.c.data.like('%"private":true%'),
    )
    .order_by(runs.c.position, steps.c.number)
)
_START = upserting(histories, "conversation_id", "agent_id")
_SPEND = Statement(
    update(histories)
    .where(_this)
    .values(
        tokens=bindparam("spent") + case((histories.c.active_at < bindparam("since"), 0), else_=histories.c.tokens),
        active_at=bindparam("now"),
    )
)
_SUMMARISE = Statement(update(histories).where(_this).values(binds("after", "summary")))
_FORGET = Statement(update(histories).where(_in_conversation).values(binds("after")).values(summary="", tokens=0))


def load(tx: Tx, conversation: int, agent: int, *, besides: int, quiet_period: float, with_runs: bool) -> History:
    key = {"conversation": conversation, "agent": agent}
    head = tx.first(_GET, **key)
    if head is None:
        tx.run(_START, conversation_id=conversation, agent_id=agent, after=0, summary="", tokens=0, active_at=0)
        return History()
    tokens = head.tokens if head.active_at >= tx.now - quiet_period else 0
    if not with_runs:
        return History(tokens=tokens)
    rows = tx.all(_RUNS, after=head.after, besides=besides, **key)
    past = [
        PastRun(run, position, status, person, [step_from(row) for row in group])
        for (run, position, status, person), group in itertools.groupby(rows, lambda row: row[:4])
    ]
    return History(head.summary, past, tokens)


def spend(tx: Tx, conversation: int, agent: int, tokens: int, quiet_period: float) -> None:
    tx.run(_SPEND, conversation=conversation, agent=agent, spent=tokens, since=tx.now - quiet_period, now=tx.now)


def summarise(tx: Tx, conversation: int, agent: int, through: int, summary: str) -> None:
    tx.run(_SUMMARISE, conversation=conversation, agent=agent, after=through, summary=storable(summary))


def forget(tx: Tx, conversation: int, through: int) -> None:
    tx.run(_FORGET, conversation=conversation, after=through)
