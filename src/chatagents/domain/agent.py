"""An agent's definition: what a file or a change can say about it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from chatagents.domain.conditions import arguments_in
from chatagents.domain.fields import (
    Approvers,
    Columns,
    Handle,
    Handles,
    Labels,
    MisplacedError,
    ModelName,
    Narrowing,
    RowFilter,
    Seconds,
    Section,
    Slug,
    Slugs,
    Tier,
    is_person,
    listed,
    plain_key,
    word,
)
from chatagents.domain.text import unquoted
from chatagents.domain.triggers import Aim, Automation, Email, Heartbeat, Outputs, Schedule, Switched, Webhook
from chatagents.domain.workflow import WorkflowStep, checked_steps, tool_of, walk

ORCHESTRATOR = "orchestrator"
# People's slugs can hold neither of these marks.
SYSTEM_MARK, DELETED_MARK = "_", "~"
BUILDER = f"{SYSTEM_MARK}builder"
ASK_IF = "ask if "
MOST_ROWS = 50


def _grant(value: object) -> str:
    if found := re.fullmatch(r"ask\s+(?:if|when)\s+(.*)", unquoted(str(value)), re.IGNORECASE | re.DOTALL):
        arguments_in(found[1])
        return ASK_IF + found[1]
    if word(value) not in ("allow", "ask", "deny", "default"):
        raise ValueError(f"`{value}` is not a grant. Use allow, ask, deny, or a condition like `ask if amount > 100`.")
    return word(value)


Mode = Annotated[Literal["passive", "mention", "always"], BeforeValidator(word)]
Grant = Annotated[str, BeforeValidator(_grant)]
Visibility = Annotated[Literal["personal", "team", "everyone"], BeforeValidator(word)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def _switch(value: object) -> str:
    return {"true": "on", "yes": "on", "false": "off", "no": "off"}.get(word(value), word(value))


def _one_or_more(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class Budget(Section):
    tokens: int | None = Field(default=None, gt=0)
    usd: float | None = Field(default=None, gt=0)
    day_usd: float | None = Field(default=None, gt=0)
    month_usd: float | None = Field(default=None, gt=0)


class Bounds(Section):
    """What the agent must ask about, whatever its grants."""

    irreversible: bool = True
    spending: bool = True
    usd: float | None = Field(default=None, gt=0)


class Mandate(Section):
    owns: str = Field(default="", max_length=4000)
    alone: str = Field(default="", max_length=4000)
    escalate: str = Field(default="", max_length=4000)

    @field_validator("*", mode="before")
    @classmethod
    def _list_as_text(cls, given: Any) -> Any:
        return "; ".join(map(str, given)) if isinstance(given, list) else given


class KnowledgeAccess(Narrowing):
    scope: Annotated[Literal["personal", "team", "company"], BeforeValidator(word)] | None = None
    categories: Annotated[Labels, Field(max_length=50)] = ()
    topics: Annotated[Labels, Field(max_length=50)] = ()
    pinned: Annotated[tuple[int, ...], BeforeValidator(listed), Field(max_length=10)] = ()


class TableGrant(Narrowing):
    """The ceiling on one table. With no `columns`, it is all that are registered."""

    columns: Columns = ()
    where: RowFilter = ""
    rows: int = Field(default=MOST_ROWS, ge=1, le=MOST_ROWS)
    insert: Columns = ()
    update: Columns = ()


class Definition(Section):
    briefing: str = Field(min_length=1, max_length=100_000)
    name: str = Field(default="", max_length=64)
    icon: str = Field(default="", max_length=12)
    description: str = Field(default="", max_length=1000)
    category: str = Field(default="", max_length=64)
    examples: tuple[str, ...] = ()
    mandate: Mandate = Mandate()
    rank: Annotated[Literal["ceo", "supervisor", "worker"], BeforeValidator(word)] = "worker"
    status: Annotated[Literal["draft", "active", "inactive", "archived"], BeforeValidator(word)] = "active"
    team: Slug | None = None
    sub_team: str = Field(default="", max_length=64)
    owner: Handle | None = None
    visibility: Visibility | None = None
    allowed: Handles = ()
    barred: Handles = ()
    role: Slug = "worker"
    tier: Tier = "high"
    model: ModelName | None = None
    fallback: ModelName | None = None
    sub_agent_model: Tier | ModelName | None = None
    temperature: float | None = Field(default=None, ge=0, le=1)
    top_p: float | None = Field(default=None, gt=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    max_output_tokens: int | None = Field(default=None, gt=0)
    reasoning_effort: Annotated[Effort, BeforeValidator(word)] | None = None
    history: int = Field(default=30, ge=0, le=500)
    max_steps: int = Field(default=5, ge=1, le=100)
    budget: Budget = Budget()
    tools: dict[Slug, Grant] = Field(default_factory=dict)
    borrowed: Slugs = ()
    """Those of its tools that it has only for as long as an admin offers them to members."""
    skills: Annotated[Slugs, Field(max_length=50)] = ()
    knowledge: KnowledgeAccess = KnowledgeAccess()
    tables: dict[Slug, TableGrant] = Field(default_factory=dict)
    secrets: Slugs = ()
    bounds: Bounds = Bounds()
    approvers: Approvers = ()
    escalate_to: Approvers = ()
    prompt_timeout: Seconds = 86400
    channels: dict[Handle, Mode] = Field(default_factory=dict)
    voice: Annotated[Literal["off", "on", "confirm"], BeforeValidator(_switch)] = "on"
    reports_to: Slug | None = None
    bot: Slug | None = None
    """The secret that holds the token of its own bot."""
    schedules: Annotated[tuple[Schedule, ...], BeforeValidator(_one_or_more), Field(max_length=200)] = ()
    heartbeat: Annotated[Heartbeat | None, Switched] = None
    webhook: Annotated[Webhook | None, Switched] = None
    email: Annotated[Email | None, Switched] = None
    automations: Annotated[tuple[Automation, ...], BeforeValidator(_one_or_more), Field(max_length=50)] = ()
    alive: Annotated[Aim | None, Switched] = None
    on_success: Annotated[Slugs, Field(max_length=10)] = ()
    outputs: Outputs = Outputs()
    steps: Annotated[tuple[WorkflowStep, ...], BeforeValidator(checked_steps)] = ()
    show_cost: bool = False
    minutes_saved: float = Field(default=0, ge=0, le=10_000)
    hourly_rate: float | None = Field(default=None, ge=0, le=100_000)

    @classmethod
    def keeps_empty(cls, name: str) -> bool:
        # Left half-written, these must not fall back to a default that opens the agent up.
        return name in ("role", "owner", "team", "channels", "approvers")

    @field_validator("owner", "team", "channels", "approvers", mode="before")
    @classmethod
    def _not_empty(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("this is empty. Fill it in, or remove the line.")
        return given

    @model_validator(mode="before")
    @classmethod
    def _steps_need_no_briefing(cls, given: Any) -> Any:
        keys = {plain_key(key) for key in given} if isinstance(given, dict) else set()
        return (
            given | {"briefing": "You do one step of a workflow."}
            if keys & {"steps", "briefing"} == {"steps"}
            else given
        )

    @field_validator("mandate", mode="before")
    @classmethod
    def _lone_mandate(cls, given: Any) -> Any:
        return {"owns": given} if isinstance(given, str) else given

    @field_validator("examples", mode="before")
    @classmethod
    def _lone_example(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("tools", "channels", "tables", mode="before")
    @classmethod
    def _list_or_mapping(cls, given: Any, field: Any) -> Any:
        if given is None:
            return given
        default = {"tools": "default", "channels": "mention", "tables": {}}[field.field_name]
        if not isinstance(items := listed(given), list):
            items = [items]
        merged: dict[Any, Any] = {}
        for item in items:
            merged |= item if isinstance(item, dict) else {str(item): None}
        return {name: default if value is None else value for name, value in merged.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.visibility == "personal" and not self.owner:
            raise MisplacedError("a personal agent needs an owner. Add `owner: platform:id`.", "visibility")
        if self.visibility == "team" and not self.team:
            raise MisplacedError("a team's agent needs a team. Add `team: NAME`.", "visibility")
        for path, aim in self.aims():
            if not self.aim_of(aim)[0]:
                raise MisplacedError("this acts for nobody. Add `as: platform:id`, or give the agent an owner.", *path)
        return self

    def aims(self) -> Iterator[tuple[tuple[str | int, ...], Aim]]:
        """Each trigger that acts for someone, and where it stands."""
        yield from ((("schedules", number), each) for number, each in enumerate(self.schedules))
        yield from (((key,), aim) for key in ("webhook", "email", "alive") if (aim := getattr(self, key)))
        for number, each in enumerate(self.automations):
            if each.to or each.acts_for or not getattr(self, each.on, None):  # Otherwise it has its door's.
                yield ("automations", number), each

    def aim_of(self, aim: Aim) -> tuple[str, str]:
        """The person that a trigger acts for, and the chat that it delivers to."""
        direct = aim.to if aim.to and is_person(aim.to) else None
        who = aim.acts_for or direct or self.owner or ""
        return who, aim.to or next(iter(self.channels), who)

    @cached_property
    def step_tools(self) -> frozenset[str]:
        """The tools that its steps bring with them. A `tool` step brings none."""
        return frozenset(filter(None, (tool_of(step) for _, step in walk(self.steps) if step["type"] != "tool")))

    @property
    def audience(self) -> Visibility:
        return self.visibility or ("team" if self.team else "personal" if self.owner else "everyone")

    @property
    def knowledge_scope(self) -> str:
        return self.knowledge.scope or ("team" if self.audience == "personal" else "company")

    def fields(self) -> dict[str, Any]:
        """What differs from the defaults, in one spelling that reads back as the same definition."""
        return self.model_dump(mode="json", exclude_defaults=True, include=set(Definition.model_fields))


class Agent(Definition):
    """One immutable version of a definition."""

    id: int
    slug: str
    version: int

    @property
    def title(self) -> str:
        return self.name or self.slug.replace("-", " ").replace("_", " ").capitalize()

    @property
    def label(self) -> str:
        return f"{self.icon} {self.title}".strip()

    @property
    def is_system(self) -> bool:
        """Built in, and never routed to. The Orchestrator is not one of these."""
        return self.slug.startswith(SYSTEM_MARK)

    @property
    def is_deleted(self) -> bool:
        return DELETED_MARK in self.slug
