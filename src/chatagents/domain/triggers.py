"""What a definition can say about starting without a message, and about where results go."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from chatagents.domain import times
from chatagents.domain.conditions import arguments_in
from chatagents.domain.fields import Handle, MisplacedError, Narrowing, Seconds, Section, Slug, is_person, listed, word
from chatagents.domain.secrets import credentials_in
from chatagents.domain.text import suggest

LONGEST_TASK, MOST_HAND_OFFS = 4000, 3
FACTS = {
    "message": ("text", "sender"),
    "member": ("name", "platform"),
    "finished": ("agent", "trigger", "usd", "text"),
    "failed": ("agent", "trigger", "usd", "text"),
    "webhook": ("body",),
    "email": ("sender", "subject", "text", "attachments"),
}
"""What an automation's condition can name, for each event."""

Zone = Annotated[str, BeforeValidator(times.zone_named)]
TaskText = Annotated[str, Field(max_length=LONGEST_TASK)]


def _switch(given: Any) -> Any:
    if isinstance(given, bool | str):
        return {"true": {}, "on": {}, "yes": {}, "false": None, "off": None, "no": None}.get(word(given), given)
    return given


Switched = BeforeValidator(_switch)
"""A section that can also be written `on` or `off`."""


class Aim(Section):
    """For whom a trigger acts, and where."""

    model_config = ConfigDict(serialize_by_alias=True)

    to: Handle | None = None
    acts_for: Handle | None = Field(default=None, alias="as")

    @model_validator(mode="after")
    def _into_their_own_chat(self) -> Self:
        alike = self.to and self.acts_for and self.to.partition(":")[0] == self.acts_for.partition(":")[0]
        if alike and is_person(self.to or "") and self.to != self.acts_for:
            raise MisplacedError("a direct chat takes only its own person's work. Remove `as`.", "as")
        return self


class Schedule(Aim):
    cron: Annotated[str, BeforeValidator(times.checked_cron)] = ""
    at: Annotated[str, BeforeValidator(str)] = ""
    timezone: Zone | None = None
    task: TaskText = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _plain_words(cls, given: Any) -> Any:
        for key in [key for key in given if word(key) == "when"] if isinstance(given, dict) else ():
            if not (cron := times.understood(str(given[key]), 0, "UTC").cron):
                raise MisplacedError("this happens only once. Write it under `at`, like 2027-03-01T09:00.", key)
            return {name: value for name, value in given.items() if name != key} | {"cron": cron}
        return given

    @model_validator(mode="after")
    def _one_time_or_many(self) -> Self:
        if bool(self.cron) == bool(self.at):
            raise ValueError("a schedule has one of `cron`, `when` and `at`. Give one.")
        if self.at:
            times.moment_of(self.at, "UTC")
        return self


class Heartbeat(Section):
    every: Annotated[Seconds, Field(ge=60)] = 3600
    quiet: Annotated[str, BeforeValidator(times.checked_hours)] = ""
    timezone: Zone | None = None
    gap: Seconds = 4 * 3600
    """Between two notes to one person or chat."""
    expires: Seconds = 6 * 3600


class Webhook(Aim):
    task: TaskText = ""


def _sender(given: object) -> str:
    if not re.fullmatch(r"[^@\s]+@[^@\s*]+\.[^@\s*]+", text := re.sub("^@", "*@", word(given))):
        raise ValueError(f"`{given}` is not a sender. Write it like ana@shop.example or *@shop.example.")
    return text


class Email(Aim):
    senders: Annotated[tuple[Annotated[str, BeforeValidator(_sender)], ...], BeforeValidator(listed)] = Field(
        alias="from", min_length=1
    )
    task: TaskText = ""


class Automation(Aim, Narrowing):
    on: Annotated[Literal["message", "member", "finished", "failed", "webhook", "email"], BeforeValidator(word)]
    chat: Handle | None = Field(default=None, alias="in")
    agent: Slug | None = None
    condition: str = Field(default="", alias="if")
    task: TaskText = Field(min_length=1)

    @model_validator(mode="after")
    def _fits_its_event(self) -> Self:
        if (self.on == "message") != bool(self.chat and not is_person(self.chat)):
            raise ValueError("`in` names the shared chat of a `message` event, which must have one.")
        if self.agent and self.on not in ("finished", "failed"):
            raise MisplacedError("only a finished or failed run has an agent. Remove this key.", "agent")
        for name in arguments_in(self.condition).difference(FACTS[self.on]) if self.condition else ():
            raise MisplacedError(f"this event has no `{name}`. {suggest(name, FACTS[self.on])}", "if")
        return self


def _receiver(url: str) -> str:
    if not (re.match("https?://", url) and urlsplit(url).hostname) or credentials_in(url):
        raise ValueError("this must be a web address with no credential in it. Start it with https://.")
    return url


Ending = Annotated[Literal["success", "failure", "budget"], BeforeValidator(word)]


class Outputs(Section):
    chat: bool = True
    inbox: bool = False
    document: str = Field(default="", max_length=100)
    per: Annotated[Literal["all", "person", "team", "chat", "key"], BeforeValidator(word)] = "all"
    memory_note: bool = False
    secret: Slug | None = None
    webhook: Annotated[str, AfterValidator(_receiver)] = ""
    events: Annotated[tuple[Ending, ...], BeforeValidator(listed)] = ("success", "failure", "budget")

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if self.webhook and not self.secret:
            raise MisplacedError("a webhook is signed. Name a secret of the vault in outputs.secret first.", "webhook")
        return self
