"""What a tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from chatagents.domain.outcomes import Outcome
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage

TEXT = {"type": "string", "minLength": 1}


class ToolError(Exception):
    """The call failed. The model is told why, and can act on it."""


class UnknownOutcomeError(Exception):
    """A write was sent and no answer came, so it may or may not have happened."""


@dataclass(frozen=True)
class Use:
    """One call, with its arguments already checked against the tool's schema."""

    run: Run
    stage: Stage
    call: str
    arguments: dict[str, Any]
    idempotency_key: str


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Use], Awaitable[str | Outcome]]
    """Returns the result for the model, or an outcome that pauses or ends the run."""
    writes: bool = False
    irreversible: bool = False
    public: bool = True
    """May be used where people from outside the company can read."""
    secrets: tuple[str, ...] = ()
    url: str = ""
    """Where it sends those secrets."""


def takes(*, optional: tuple[str, ...] = (), **properties: dict[str, Any]) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}
