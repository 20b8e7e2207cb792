"""When a schedule is due, as cron or in plain words, and when quiet hours hold."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from chatagents.domain.fields import as_seconds, word

EXAMPLES = "Write it like “weekdays at 9”, “monthly on the 1st”, “tomorrow at 14:30”, “in 2 hours” or “0 9 * * 1”."
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?s?"
_CLOCK = r"(\d{1,2})(?:[:.](\d\d))? ?([ap])?(?:\.?m\.?)?"
_NAMED_TIMES = {"noon": "12:00", "midday": "12:00", "midnight": "0:00"}
_PERIODS = {
    "daily|every day|each day": "* * *",
    "weekdays|every weekday|every workday|workdays": "* * 1-5",
    "weekends|every weekend": "* * 6,0",
    "weekly|every week": "* * 1",
    "monthly|every month": "1 * *",
    "(?:(?:monthly|every month) )?(?:the )?last day(?: of (?:the|every|each) month)?": "L * *",
}
_USUAL_TIME = time(9)
_UNEVEN = "That does not divide an hour or a day evenly. Name the times or days, like “Mondays and Thursdays at 9”."


class UnclearError(ValueError):
    """The words are no time at all, as against a time that cannot be."""


class When(NamedTuple):
    """One of the two is set."""

    cron: str = ""
    moment: float = 0


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def zone_named(name: object) -> str:
    if found := _zones().get(word(name).replace(" ", "_")):
        return found
    raise ValueError(f"`{name}` is not a time zone. Write it like Europe/Zurich.")


def checked_cron(given: object) -> str:
    from cronsim import CronSim, CronSimError

    fields, why = word(given).split(), "It has five fields: minute, hour, day, month and weekday."
    steps = (max(map(int, re.findall(r"/(\d{1,9})", field)), default=0) for field in fields)
    if len(fields) == 5 and any(step > most for step, most in zip(steps, (59, 23, 31, 12, 7), strict=True)):
        why = "A step is larger than its field, so it would not keep that distance."
    elif len(fields) == 5:
        try:
            next(CronSim(" ".join(fields), datetime(2000, 1, 1, tzinfo=UTC)))
            return " ".join(fields)
        except (CronSimError, StopIteration) as error:
            why = f"{error or 'It is never due'}."
    raise ValueError(f"`{str(given)[:100]}` is not a cron expression. {why}")


def times_after(cron: str, zone: str, moment: float) -> Iterator[float]:
    from cronsim import CronSim

    # Started inside the repeated hour of a clock change, it first gives times that are already past.
    times = (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(moment, ZoneInfo(zone))))
    return itertools.dropwhile(lambda each: each <= moment, times)


def next_after(cron: str, zone: str, moment: float) -> float | None:
    """None if its only times are ones that the zone's clocks skip."""
    return next(times_after(cron, zone, moment), None)


def cron_in_words(cron: str) -> str:
    from cronsim import CronSim

    words = CronSim(cron, datetime.now(UTC)).explain()
    return re.sub(r"\b([23])([123])th\b", lambda day: day[1] + ("1st", "2nd", "3rd")[int(day[2]) - 1], words)


def shown(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%A %Y-%m-%d %H:%M}"


def clock_time(text: str) -> time:
    if (found := re.fullmatch(_CLOCK, _NAMED_TIMES.get(text, text))) and (not found[3] or 1 <= int(found[1]) <= 12):
        hour = int(found[1]) % 12 + 12 * (found[3] == "p") if found[3] else int(found[1])
        with contextlib.suppress(ValueError):
            return time(hour, int(found[2] or 0))
    raise ValueError(f"`{text}` is not a time of day. Write it like 9, 14:30 or 5pm.")


def understood(given: str, now: float, zone: str) -> When:
    """Raises ValueError, which names the fix."""
    text = " ".join(word(given).removeprefix("@").split()).rstrip(".,:")
    if re.fullmatch(r"[\d*][\d*,/-]* [\d*][\d*,/-]*( [\w*,/#-]+){3,4}", text):
        return When(checked_cron(text))
    if found := re.fullmatch(r"(?:hourly|every hour)(?: at :?(\d\d?))?", text):
        return When(checked_cron(f"{int(found[1] or 0)} * * * *"))
    if found := re.fullmatch(r"every (\d{1,4} ?)?(m|mins?|minutes?|h|hours?)", text):
        step, whole = int(found[1] or 1), 60 if found[2][0] == "m" else 24
        if not 0 < step < whole or whole % step:
            raise ValueError(_UNEVEN)
        return When(f"*/{step} * * * *" if whole == 60 else f"0 */{step} * * *")
    if re.match(r"every (?:\d+|other|second) (?:day|week|month)", text):
        raise ValueError(_UNEVEN)
    if text.startswith("in "):
        with contextlib.suppress(ValueError):
            return When(moment=now + as_seconds(re.sub(r"^an? ", "1 ", text[3:].replace("half an hour", "30m"))))
    if re.match(r"\d{4}-\d\d-\d\dt", text):
        return When(moment=moment_of(text.upper(), zone))
    part = re.search(
        r"(?: in the|^this)? (morning|afternoon|evening|night)\b", text := text.replace("tonight", "today evening")
    )
    text = text.replace(part[0], " day" * text.startswith(f"every{part[0]}"), 1).strip() if part else text
    timed = re.search(r"(?:^| )(?:at (\S+(?: ?[ap]\.?m\.?)?)|(\d\d?(?:[:.]\d\d ?(?:[ap]m)?| ?[ap]m)))(?= |$)", text)
    at = clock_time(timed[1] or timed[2]) if timed else _USUAL_TIME
    if part and part[1] != "morning":
        if not timed or part[1] == "night":
            raise ValueError(f"Say at what time in the {part[1]}, like 21:00.")
        at = at.replace(hour=at.hour % 12 + 12)
    days = " ".join(re.sub(r"\bon\b", "", text.replace(timed[0], "", 1) if timed else text).split())
    if period := _period(days):
        return When(checked_cron(f"{at.minute} {at.hour} {period}"))
    local = datetime.fromtimestamp(now, ZoneInfo(zone))
    if (timed or days) and (day := _day(days, local, at)):
        return When(moment=datetime.combine(day, at, local.tzinfo).timestamp())
    raise UnclearError(f"I can't tell when “{given[:100]}” is. {EXAMPLES}")


def moment_of(text: str, zone: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"`{text[:100]}` is not a date and time. Write it like 2027-03-01T09:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp()


def _period(days: str) -> str | None:
    """The last three fields of a cron expression."""
    if named := [fields for names, fields in _PERIODS.items() if re.fullmatch(names, days)]:
        return named[0]
    if found := re.fullmatch(r"(?:monthly|every month) (?:the |day )?(\d\d?)(?:st|nd|rd|th)?", days):
        return f"{found[1]} * *"
    found = re.fullmatch(rf"(every week |every |each |weekly )?({_DAY}(?:(?:,? and |, ?| to |-){_DAY})*)", days)
    if not found or not (found[1] or days.endswith("days") or re.search("[ ,-]", found[2])):
        return None
    listed = re.sub(_DAY, lambda day: day[0][:3], found[2])
    return f"* * {re.sub(r',? and |, ?', ',', listed).replace(' to ', '-').replace('-sun', '-7')}"


def _day(days: str, now: datetime, at: time) -> date | None:
    today, has_passed = now.date(), at <= now.time()
    if days in ("", "today", "tomorrow"):
        return today + timedelta(days == "tomorrow" or (not days and has_passed))
    if found := re.fullmatch(r"in (\d{1,3}) (day|week)s?", days):
        return today + timedelta(int(found[1]) * (7 if found[2] == "week" else 1))
    if found := re.fullmatch(rf"(next )?({_DAY})", days):
        ahead = (_DAYS.index(found[2][:3]) - today.weekday()) % 7
        return today + timedelta(ahead or 7 * bool(found[1] or has_passed))
    for spelling in ("%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d %b %Y", "%b %d %Y"):
        plain = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,", "", days)
        for year in ("", f" {today.year}", f" {today.year + 1}"):
            with contextlib.suppress(ValueError):
                if (day := datetime.strptime(plain + year, spelling).date()) >= today or not year:
                    return day
    return None


def checked_hours(given: object) -> str:
    parts = re.split(r" ?(?:[-–—]|to) ?", word(given))
    if len(parts) != 2 or clock_time(parts[0]) == clock_time(parts[1]):
        raise ValueError(f"`{given}` is not a span of the day. Write it like 22:00-07:00.")
    return "-".join(f"{clock_time(part):%H:%M}" for part in parts)


def next_quiet(hours: str, zone: str, moment: float) -> tuple[float, float]:
    """The start and end of the quiet hours that hold at this moment, or else of the next."""
    (start, end), place = map(time.fromisoformat, hours.split("-")), ZoneInfo(zone)
    days = (datetime.fromtimestamp(moment, place).date() + timedelta(ahead) for ahead in (-1, 0, 1))
    spans = (
        (datetime.combine(day, start, place), datetime.combine(day + timedelta(end < start), end, place))
        for day in days
    )
    return next((begins.timestamp(), ends.timestamp()) for begins, ends in spans if ends.timestamp() > moment)
