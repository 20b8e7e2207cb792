import re

import pytest

from tests.office import GROUP
from tests.wire.chat import until


@pytest.fixture(autouse=True)
def helper(office):
    office.agent("helper")


async def test_a_stranger_causes_one_card_and_no_model_call_until_approved(office):
    office.clock.skip(minutes=61 - office.clock.now() % 3600 / 60)
    await office.start()
    await office.stranger.asks("my private words", "asked an admin.*telegram:9")
    for text in ("hello?", "/ask helper hi", "/agents"):
        await office.stranger.say(text)
    await office.stranger.within(GROUP).say("hi", mention=True)
    await office.settled()
    (card,) = office.admin.shown
    assert "Stranger (telegram:9)" in card.text
    assert (office.model.requests, len(office.stranger.shown)) == ([], 1)

    for outsider in (office.stranger, office.alice):
        await outsider.taps(card, "Approve")
    await office.settled()
    assert office.telegram.alerts == ["This is for someone else to decide."] * 2

    await office.admin.taps(card, "Approve")
    await office.stranger.sees("let you in. What")
    await office.start()
    await office.stranger.asks("now?", "Re: now")
    assert "my private words" not in office.model.requests[0].everything


async def test_a_rejected_stranger_is_told_once_and_never_asks_again(office):
    await office.start()
    await office.stranger.say("hello")
    await office.admin.taps(await office.admin.sees("Someone new"), "Reject")
    await office.stranger.sees("declined")
    await office.stranger.say("/start")
    await office.settled()
    assert (len(office.admin.shown), len(office.stranger.shown), office.model.requests) == (1, 2, [])


async def test_an_unanswered_request_lapses_and_can_be_made_again(office):
    await office.start()
    await office.stranger.say("hello")
    card = await office.admin.sees("Someone new")
    office.clock.skip(hours=7 * 24 + 1)
    await until(lambda: not card.buttons)
    await office.stranger.say("hello")
    assert "Approve" in (await office.admin.sees("Someone new")).buttons


async def test_a_crowd_of_strangers_cannot_bury_the_admins(office):
    await office.start()
    for user in range(1000, 1070):
        await office.telegram.person(user, "Spam").say("hi")
    await office.settled()
    assert len(office.admin.shown) == 50


@pytest.mark.parametrize(
    "facts",
    [
        {"is_restricted": True},
        {"is_ultra_restricted": True},
        {"team_id": "TOTHER"},
        {"is_stranger": True},
        {"deleted": True},
    ],
    ids=str,
)
async def test_slack_admits_full_members_but_no_guest_or_outsider(office, facts):
    await office.start("telegram", "slack")
    await office.slack.person("UGUEST", "Guest", **facts).asks("hello", "private")
    await office.admin.sees("slack:UGUEST")
    assert office.model.requests == []
    await office.carol.asks("hello", "Re: hello")


async def test_taking_someone_out_of_the_settings_shuts_them_out(office):
    await office.start()
    await office.bob.asks("hello", "Re: hello")
    office.settings["members"].remove(office.bob.handle)
    await office.start()
    await office.bob.asks("hello", "private")


@pytest.mark.parametrize("platform", ["telegram", "slack"])
async def test_with_no_admin_a_printed_code_makes_exactly_one(office, platform):
    del office.settings["admins"]
    first, second = (office.stranger, office.bob) if platform == "telegram" else (office.carol, office.dan)
    await office.launch(platform)
    code = (await until(lambda: re.search(r"(?:t\.me/desk_bot\?start=|/agents start )(\w+)", office.output())))[1]
    assert "admin" not in (await second.asks("/start wrong")).text
    await first.asks(f"/start {code}", "You are now the admin")
    await second.asks(f"/start {code}", "code is wrong, used")
    await second.asks("/whoami", "member")

    await office.stop()
    await office.launch()
    await first.asks("/whoami", "admin")
    assert office.output().count("no admin yet") == 1
