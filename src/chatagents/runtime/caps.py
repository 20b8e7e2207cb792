"""The daily and monthly caps that a run counts against."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from chatagents.domain.agent import Agent
from chatagents.domain.people import Person
from chatagents.domain.text import dollars
from chatagents.runtime.run import Run
from chatagents.settings.rules import Rules
from chatagents.settings.schema import Limits

Period = Literal["day", "month"]
Unit = Literal["usd", "tokens"]
PERIODS: tuple[Period, ...] = ("month", "day")
WORKSPACE = "workspace"


class Cap(NamedTuple):
    scope: str
    whose: str
    period: Period
    unit: Unit
    limit: float
    needs_price: bool = False
    """It has no twin in tokens, so a model without a price cannot run under it."""

    @property
    def title(self) -> str:
        return (
            f"{'today' if self.period == 'day' else 'this month'}'s cap of {self.amount(self.limit)} for {self.whose}"
        )

    def amount(self, value: float) -> str:
        return dollars(value) if self.unit == "usd" else f"{value:,.0f} tokens"


def person_scope(person: int) -> str:
    return f"person:{person}"


def scopes_of(run: Run) -> list[str]:
    return [WORKSPACE, person_scope(run.person.id), *(f"agent:{each.agent.id}" for each in run.lineage())]


def caps_on(run: Run, rules: Rules) -> list[Cap]:
    of_agents = (cap for each in run.lineage() for cap in agent_caps(each.current))
    return [*workspace_caps(rules.settings.limits), *person_caps(run.person, rules), *of_agents]


def workspace_caps(limits: Limits) -> Iterator[Cap]:
    for period in PERIODS:
        yield Cap(WORKSPACE, "the workspace", period, "usd", getattr(limits, f"{period}_usd"))
        yield Cap(WORKSPACE, "the workspace", period, "tokens", getattr(limits, f"{period}_tokens"))


def person_caps(person: Person, rules: Rules) -> Iterator[Cap]:
    scope, limits = person_scope(person.id), rules.settings.limits
    if not person.admitted:
        yield Cap(scope, f"the guest {person.name}", "day", "usd", limits.guest_day_usd)
        yield Cap(scope, f"the guest {person.name}", "day", "tokens", limits.guest_day_tokens)
    own = rules.entries["person_caps"].get(str(person.id), {})
    for period in PERIODS:
        if limit := own.get(period) or getattr(limits, f"person_{period}_usd"):
            yield Cap(scope, person.name, period, "usd", limit, needs_price=True)


def agent_caps(agent: Agent) -> Iterator[Cap]:
    for period in PERIODS:
        if limit := getattr(agent.budget, f"{period}_usd"):
            yield Cap(f"agent:{agent.id}", agent.title, period, "usd", limit, needs_price=True)
