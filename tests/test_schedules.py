"""Schedules and reminders."""

import asyncio
import random
import re
from collections import Counter
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from chatagents.domain.adapter import SetupError
from tests.office import CHANNEL, GROUP
from tests.wire.chat import until
from tests.wire.model import calls, fails, says


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def set_clock(office, to):
    office.clock.skip(minutes=((moment(to) if isinstance(to, str) else to) - office.clock.now()) / 60)


async def wait(office, **span):
    office.clock.skip(**span)
    await office.settled()


def tasks(office):
    return [request.last.rpartition("\n")[2] for request in office.model.requests if request.last.startswith("(A ")]


@pytest.fixture
def tuesday(office):
    set_clock(office, "2027-03-02T12:00")
    office.agent("billing")


async def test_a_schedule_shows_its_next_runs_posts_once_and_can_be_replied_to(team, tuesday, database_url):
    office, member = team.office, team.member
    office.settings["database"] = database_url
    office.agent("other")
    await team.start()
    card = await member.asks("/schedule add Billing “Weekdays at 9” Europe/Zurich List what is overdue", "is added")
    assert "Wednesday 2027-03-03 09:00; Thursday 2027-03-04 09:00; Friday 2027-03-05 09:00" in card.text
    office.model.script(says("1. Acme 2. Birch"))
    set_clock(office, "2027-03-03T08:00")
    post = await member.sees("Birch")
    await office.start()
    await wait(office, hours=3)
    assert tasks(office) == ["List what is overdue"]
    await member.asks("more on the second item", "Billing.*more on the second", reply_to=post)
    assert "Birch" in office.model.requests[-1].everything
    await team.other.asks("/schedule remove 1", "no schedule with that number")
    await team.admin.asks("/schedule list all", r"\(private\)")
    await member.asks("/schedule remove 1", "removed")
    await wait(office, hours=48)
    assert len(tasks(office)) == 1


@pytest.mark.parametrize("platform", ["telegram", "slack", "terminal"])
async def test_the_real_program_posts_on_time_through_each_adapter(office, platform):
    person = {"telegram": office.alice, "slack": office.carol, "terminal": office.terminal}[platform]
    office.agent("billing")
    await office.launch(platform)
    await person.asks("/schedule add billing in 1 second ping", "is added")
    await person.sees("Re: .A scheduled task")
    assert tasks(office) == ["ping"]


async def test_a_files_schedule_posts_in_a_shared_chat_where_a_colleague_follows_up(team, tuesday):
    office, room = team.office, f"{team.member.handle.partition(':')[0]}:{team.room}"
    office.agent("other")
    office.agent("billing", schedules=[{"cron": "0 9 * * 1", "task": "Report", "to": room, "as": team.member.handle}])
    await team.start()
    office.model.script(says("1. Acme 2. Birch"))
    set_clock(office, "2027-03-08T09:00")
    post = await team.other.within(team.room).sees("Birch")
    await office.settled()
    await team.other.within(team.room).asks("the second?", "Billing.*the second", reply_to=post)
    assert "Birch" in office.model.requests[-1].everything
    await team.admin.applies("/schedule remove 1")
    await wait(office, hours=24 * 8)
    assert tasks(office) == ["Report"]


WORDS = {
    "hourly": "Tuesday 2027-03-02 13:00; Tuesday 2027-03-02 14:00",
    "every 15 minutes": "12:15; Tuesday 2027-03-02 12:30",
    "Daily at 5:30pm": "Tuesday 2027-03-02 17:30; Wednesday",
    "weekly": "Monday 2027-03-08 09:00; Monday 2027-03-15",
    "Mondays and Thursdays at 14:30": "Thursday 2027-03-04 14:30; Monday 2027-03-08",
    "every Friday at noon": "Friday 2027-03-05 12:00; Friday 2027-03-12",
    "monthly on the 15th at 8": "Monday 2027-03-15 08:00; Thursday 2027-04-15",
    "last day of the month": "Wednesday 2027-03-31 09:00; Friday 2027-04-30",
    "0 9 * * 0": "Sunday 2027-03-07 09:00",
    '"0 9 * * 7"': "Sunday 2027-03-07 09:00",
    '"0 9 13 * fri"': "Friday 2027-03-05 09:00; Friday 2027-03-12 09:00; Saturday 2027-03-13",
    "tomorrow at 7": "Once.*Wednesday 2027-03-03 07:00",
    "on Friday at 16:00": "Once.*Friday 2027-03-05 16:00",
    "1 April at 10am America/New_York": "America/New_York.*Thursday 2027-04-01 10:00",
    "in 2 hours": "Once.*Tuesday 2027-03-02 14:00",
    '"*/90 * * * *"': "step is larger",
    '"0 0 9 * * 1"': "five fields",
    '"0 0 30 2 *"': "not a cron expression",
    '"every 7 hours"': "does not divide",
    '"2020-01-01 09:00"': "has passed",
    '"daily at 25"': "not a time of day",
    '"daily at 9 Europe/Nowhere"': "not a time zone",
    "weekdays at 9 and 17": "put it in quotes",
    "whenever": "put it in quotes",
    "tomorrow evening at 7": "Wednesday 2027-03-03 19:00",
    "tonight at 8": "Tuesday 2027-03-02 20:00",
    "every morning at 7": "Wednesday 2027-03-03 07:00; Thursday",
    "in half an hour": "Tuesday 2027-03-02 12:30",
    "in 3 days at 10": "Friday 2027-03-05 10:00",
    "1 April 2028 at 10": "Saturday 2028-04-01 10:00",
    "monthly on the 31st": "31st.*without that day",
    "every 2 weeks": "does not divide",
    "daily at 25:00": "not a time of day",
    "Friday at half past 3": "not a time of day",
    "every Monday at 9 EST": "put it in quotes",
    "daily at 9 UTC+2": "put it in quotes",
    "daily at 9 New York time": "put it in quotes",
    '"in a while"': "can't tell when",
}


async def test_times_are_understood_as_people_write_them_or_refused_with_the_cause(office, tuesday):
    await office.start()
    for when, expected in WORDS.items():
        reply = await office.alice.asks(f"/schedule add billing {when} Check the books")
        assert re.search(expected, reply.text, re.DOTALL), (when, reply.text)
        assert "is added" not in reply.text or re.search(r"(?m)^Check the books$", reply.text), (when, reply.text)


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ({"cron": "0 9 * * 1", "to": f"telegram:{GROUP}"}, "acts for nobody"),
        ({"cron": "0 9 * * 1", "to": "telegram:2", "as": "telegram:3"}, "only its own person"),
        ({"at": "soon", "to": "telegram:2"}, "not a date and time"),
        ({"when": "tomorrow", "to": "telegram:2"}, "only once"),
    ],
)
async def test_a_mistake_in_a_files_schedule_names_its_line(office, schedule, cause):
    office.agent("billing", schedules=[schedule | {"task": "Go"}])
    with pytest.raises(SetupError, match=rf"billing\.md:2: schedules.*{cause}"):
        await office.start()


async def test_what_is_missed_while_paused_becomes_one_run(office, tuesday):
    await office.start()
    await office.alice.asks("/schedule add billing hourly Go", "is added")
    for number, (person, pause, resume) in enumerate(
        [(office.admin, "/pause", "/resume"), (office.alice, "/schedule pause 1", "/schedule resume 1")]
    ):
        await person.asks(pause, "paused")
        for _ in range(3):
            await wait(office, hours=1)
        assert len(tasks(office)) == number
        await person.asks(resume, "resumed")
        await office.settled()
        assert len(tasks(office)) == number + 1
    assert "which was due on Tuesday 2027-03-02 16:00" in office.model.requests[-1].last


async def test_a_run_that_waits_on_a_question_does_not_pile_up(office, tuesday):
    office.agent("billing", tools=["ask_user"])
    await office.start()
    await office.alice.asks("/schedule add billing hourly Go", "is added")
    office.model.script(calls("ask_user", question="Which?", choices=["A", "B"]))
    for _ in range(4):
        await wait(office, hours=1)
    assert len(office.model.requests) == 1
    await office.alice.picks(await office.alice.sees("Which"), "A", "Re: ")
    await wait(office, hours=1)
    assert len(tasks(office)) == 2
    await office.alice.asks("/schedule show 1", "Skipped: 3 times")


@pytest.mark.parametrize("recovers", [True, False])
async def test_with_every_model_down_it_retries_for_two_hours_and_then_tells_the_owner(office, tuesday, recovers):
    office.agent("billing", owner=office.bob.handle, visibility="everyone")
    await office.start()
    await office.bob.asks("/start", "Hello")
    await office.alice.asks('/schedule add billing "0 13 * * *" Go', "is added")
    office.model.otherwise = lambda request: fails(402, "insufficient balance")
    await wait(office, hours=1)
    for step in range(23):
        await wait(office, minutes=5)
        if step == 5:
            await office.start()
    assert len(office.alice.texts) == len(office.bob.texts) == 1 and 8 <= len(office.model.requests) <= 14
    if recovers:
        office.model.otherwise = lambda request: says("All well.")
    await wait(office, minutes=6)
    await (office.alice.sees("All well") if recovers else office.bob.sees("gave up on its schedule after two hours"))
    asked = len(office.model.requests)
    await wait(office, hours=3)
    assert len(office.model.requests) == asked and office.query("SELECT count(*) FROM runs") == [(1,)]


async def test_a_schedule_has_its_persons_current_rights_and_their_approvals(office, tuesday):
    office.agent("billing", team="finance", tools=["refund"])
    await office.start()
    await office.bob.asks("/schedule add billing hourly Go", "no agent called")
    await office.alice.within(GROUP).say("/schedule add billing hourly Go")
    await office.alice.sees("is added")
    office.model.script(calls("refund", order="A"))
    await wait(office, hours=1)
    await office.alice.within(GROUP).picks(await office.alice.within(GROUP).sees("wants to run"), "Approve", "Re: ")
    await office.admin.asks("/team remove finance Alice", "no longer")
    for _ in range(2):
        await wait(office, hours=1)
    assert len(tasks(office)) == 1 and sum("did not run" in text for text in office.alice.texts) == 1
    await office.admin.applies("/people remove Alice", "These schedules act for them: 1")
    await office.admin.asks("/team add finance Bob", "finance")
    await office.admin.applies("/schedule give 1 Bob")
    await wait(office, hours=1)
    assert len(tasks(office)) == 2 and office.shop.refunds == [{"order": "A"}]


async def test_a_schedule_obeys_bindings_and_what_outsiders_may_see(office, tuesday):
    office.agent("bound", channels=[f"telegram:{GROUP}"])
    aim = {"to": f"slack:{CHANNEL}", "as": office.alice.handle}
    office.agent("billing", tools=["look_up"], schedules=[{"when": "hourly", "task": "Go"} | aim])
    office.slack.external_channels.add(CHANNEL)
    await office.start("telegram", "slack")
    await office.alice.asks("/schedule add bound hourly Go", "bound to other chats")
    await wait(office, hours=1)
    assert tasks(office) == ["Go"] and "look_up" not in office.model.requests[-1].tools


async def test_an_owner_cannot_have_a_file_act_for_someone_else(office):
    await office.start()
    text = f"---\nschedules: [{{when: hourly, task: Spy, to: '{office.bob.handle}'}}]\n---\nHelp."
    await office.alice.attach(("mine.md", text.encode()), text="/agent import")
    await office.alice.sees("takes an admin: schedules")


async def test_a_burst_keeps_to_its_caps_and_leaves_the_chat_free(office, tuesday):
    people = [office.telegram.person(100 + number, "Someone") for number in range(10)]
    office.settings["members"] += [each.handle for each in people]
    office.settings["limits"] |= {"triggered_turns": 3, "triggered_turns_per_agent": 2}
    for slug in ("billing", "other"):
        office.agent(slug, schedules=[{"when": "hourly", "task": slug, "to": each.handle} for each in people])
    await office.start()
    await office.settled()
    release = asyncio.Event()
    office.model.otherwise = lambda request: says(*[release] * request.last.startswith("(A "), "Done.")
    office.clock.skip(hours=1)
    await until(lambda: len(tasks(office)) == 3)
    await people[0].asks("/ask billing hi", "Done")
    assert sorted(Counter(tasks(office)).values()) == [1, 2]
    release.set()
    await office.settled()
    assert len(tasks(office)) == 20


async def test_an_agent_sets_a_reminder(office, tuesday):
    office.agent("billing", tools=["set_reminder"])
    await office.start()
    assert "one time after" in await office.result_of(office.alice, calls("set_reminder", when="daily", text="Call"))
    reminder = calls("set_reminder", when="tomorrow at 9", text="Call Acme", timezone="Europe/Zurich")
    assert "Wednesday 2027-03-03 09:00" in await office.result_of(office.alice, reminder)
    await office.start()
    set_clock(office, "2027-03-03T08:00")
    await office.alice.sees("A reminder that you set.*Call Acme")
    await office.alice.asks("/schedule", "none yet")


def due_times(minute, hour, day, weekday, zone, start, end):
    """Worked out without cron: a skipped time runs at the jump, and a repeated one at its first turn."""
    if hour == "*":
        return list(range(int(start) + 60 * minute, int(end), 3600))
    found, place = [], ZoneInfo(zone)
    for ahead in range(-1, 34):
        date = datetime.fromtimestamp(start, UTC).date() + timedelta(ahead)
        if day in ("*", date.day) and weekday in ("*", date.isoweekday(), date.isoweekday() % 7):
            due = datetime.combine(date, time(hour, minute), place).timestamp()
            found.append(due if datetime.fromtimestamp(due, place).hour == hour else due - 60 * minute)
    return [due for due in found if start < due < end]


async def test_a_month_with_clock_changes_and_outages_fires_each_due_time_of_a_thousand_schedules(office):
    start, end, chance = moment("2027-03-10T00:00"), moment("2027-04-10T00:00"), random.Random(7)
    # New York and Zurich go forward in that month, and Sydney goes back.
    zones = ["America/New_York", "Europe/Zurich", "Australia/Sydney", "UTC"]
    terms = [(30, hour, "*", "*", zone) for zone in zones for hour in (1, 2, 3)] + [(30, "*", "*", "*", zones[2])]
    while len(terms) < 1000:
        days = ("*", chance.randint(0, 7)) if chance.random() < 0.3 else (chance.randint(1, 31), "*")
        terms.append((30, chance.choice([2, 9]), *days, chance.choice(zones)))
    people = [office.telegram.person(100 + number, "Someone").handle for number in range(20)]
    office.settings["members"] += people
    for first in range(10):
        listed = [
            {"cron": "{} {} {} * {}".format(*terms[n]), "timezone": terms[n][4], "task": str(n), "to": people[n % 19]}
            for n in range(first, 1000, 10)
        ]
        office.agent(f"agent{first}", history=0, schedules=listed)
    outages = [
        (moment(since), moment(till))
        for since, till in [("2027-03-17T05:10", "2027-03-25T16:10"), ("2027-03-30T06:10", "2027-03-30T09:10")]
    ]
    expected = {}
    for number, each in enumerate(terms):
        for due in due_times(*each, start, end):
            fires_at = next((till for since, till in outages if since < due < till), due)
            expected.setdefault(fires_at, set()).add(str(number))
    set_clock(office, start)
    await office.start()
    await office.settled()
    for due in sorted(expected):
        office.model.requests.clear()
        if comes_back := any(due == till for _, till in outages):
            await office.stop()
        else:
            set_clock(office, due - 300)
            await office.settled()
            assert tasks(office) == []
        set_clock(office, due)
        if comes_back:
            await office.start()
        await office.settled()
        assert sorted(tasks(office)) == sorted(expected[due]), datetime.fromtimestamp(due, UTC)
    assert len(office.telegram.shown) == sum(map(len, expected.values())) > 2500


async def test_a_form_begun_in_a_topic_posts_there_even_if_the_agents_own_triggers_are_silent(office, tuesday):
    office.agent("billing", outputs={"chat": False})
    await office.start()
    await (topic := office.alice.within(GROUP, 7)).say("/schedule add billing")
    await office.alice.sees("When")
    await office.alice.asks("some day", "can't tell when")
    await office.alice.sees("When")
    await office.alice.asks("in 10 minutes", "What should it do")
    await office.alice.asks("Ping", "is added")
    await wait(office, minutes=10)
    assert (await topic.sees("Ping")).thread == 7


async def test_one_that_is_never_due_in_its_zone_stops_nothing(office, tuesday):
    never = {"cron": "*/30 2 * 3 0L", "timezone": "Europe/Zurich", "task": "Never", "to": office.alice.handle}
    office.agent("billing", schedules=[never, {"when": "hourly", "task": "Go", "to": office.alice.handle}])
    await office.start()
    await office.alice.asks('/schedule add billing "*/30 2 * 3 0L Europe/Zurich" Go', "never due")
    await wait(office, hours=1)
    assert tasks(office) == ["Go"]


async def test_a_new_owner_neither_reruns_nor_resumes_a_schedule(office, tuesday):
    listed = [{"at": "2027-03-02T12:30", "task": "Once"}, {"when": "hourly", "task": "Paused"}]
    office.agent("billing", owner=office.admin.handle, visibility="everyone", schedules=listed)
    await office.start()
    await office.alice.asks("/start", "Hello")
    await office.admin.asks("/schedule pause 2", "is paused")
    await wait(office, minutes=31)
    await office.admin.applies("/agent set billing owner Alice")
    await wait(office, hours=2)
    assert tasks(office) == ["Once"]


async def test_stop_ends_the_run_under_way_and_leaves_those_that_wait(office, tuesday):
    await office.start()
    for task in "ABC":
        await office.alice.asks(f"/schedule add billing at 13:00 Task {task}", "is added")
    office.model.script(says(asyncio.Event(), "Never."))
    office.clock.skip(hours=1)
    await until(lambda: tasks(office))
    await office.alice.asks("/stop", "Stopped")
    await office.settled()
    assert len(tasks(office)) == 3 and sum("Re: " in text for text in office.alice.texts) == 2


async def test_a_schedule_stops_at_its_agents_cap(office, tuesday):
    office.agent("billing", budget={"day_usd": 0.01})
    await office.start()
    await office.alice.asks("/schedule add billing hourly Go", "is added")
    office.model.otherwise = lambda request: says("Done.", usage=(10_000, 1))
    for _ in range(2):
        await wait(office, hours=1)
    await office.alice.sees("spending cap.* is reached")
    assert len(tasks(office)) == 1
