"""Heartbeats: silent unless something is open and worth saying, and never at night."""

import pytest

from tests.test_schedules import set_clock, wait
from tests.wire.model import calls, says


def reviews(office):
    return [request for request in office.model.requests if request.last.startswith("(Your heartbeat")]


def notes(person):
    return [text for text in person.texts if "News" in text]


@pytest.fixture
async def following_up(office):
    set_clock(office, "2027-03-02T12:00")
    office.agent("aide", tools=["send_update"], heartbeat={"quiet": "10pm to 7am", "timezone": "Europe/Zurich"})
    await office.start()
    await office.result_of(office.alice, calls("follow_up", text="Did Acme pay?"))
    await office.settled()


async def test_it_is_off_by_default_and_with_nothing_open_calls_no_model(team):
    office = team.office
    office.agent("aide", owner=team.member.handle, visibility="everyone")
    await team.start()
    await team.other.asks("/heartbeat aide on", "Only the owner")
    await team.member.asks("/heartbeat aide", "has no heartbeat")
    await team.member.applies("/heartbeat aide every 30m")
    await team.member.applies("/heartbeat aide quiet 22-7 europe/zurich", "22:00-07:00")
    for _ in range(30):
        await wait(office, hours=1)
    assert office.model.requests == []
    await team.member.asks("/heartbeat aide", "30 minutes.*Europe/Zurich.*Last beat.*20")


async def test_its_prompt_does_not_grow_and_holds_only_that_persons_items(office, following_up):
    await office.result_of(office.bob, calls("follow_up", text="Is Birch signed?"))
    office.model.otherwise, before = lambda request: says("Nothing."), len(office.alice.texts)
    for _ in range(6):
        await wait(office, hours=1)
    hers = [request for request in reviews(office) if "Acme" in request.last]
    assert len(hers) == 6 and {len(request["messages"]) for request in hers} == {2}
    assert not any("Birch" in request.everything or "send_update" in request.tools for request in hers)
    assert len(office.alice.texts) == before
    await office.alice.asks("hi", "Nothing")
    assert "(Your heartbeat" not in str(office.model.requests[-1]["messages"][1:])
    number = office.query("SELECT min(id) FROM triggers WHERE kind = 'follow_up'")[0][0]
    assert "no follow-up" in await office.result_of(office.bob, calls("close_follow_up", number=number))
    assert await office.result_of(office.alice, calls("close_follow_up", number=number)) == "Closed."
    await wait(office, hours=1)
    assert len(reviews(office)) == 13


async def test_notes_are_throttled_flushed_before_quiet_hours_and_join_the_history(office, following_up):
    office.model.otherwise, sent_at = lambda request: says("News."), []
    for hour in range(14, 33):  # In Zurich.
        await wait(office, minutes=60.1)
        sent_at += [hour % 24] * (len(notes(office.alice)) - len(sent_at))
    assert sent_at == [14, 18, 21, 7]
    assert len(reviews(office)) <= 6
    await office.alice.asks("what news?", "News")
    assert office.model.requests[-1].everything.count("News.") == 4


async def test_a_stale_note_expires_unsent(office, following_up):
    office.model.script(says("News."), says("Old News."))
    office.model.otherwise = lambda request: says("NOTHING")
    await wait(office, hours=1)
    await wait(office, hours=1)
    await office.stop()
    office.clock.skip(hours=20)
    await office.start()
    await office.settled()
    assert notes(office.alice) == ["Aide\nNews."]
    await office.admin.asks("/audit", "note expired")
