"""The one path that every tool call takes: permission, arguments, approval, intent, result."""

import asyncio
import logging
import uuid

from chatagents.domain.outcomes import Concluded, Declined, Failed, Outcome, Waiting
from chatagents.domain.prompts import Approval
from chatagents.domain.secrets import Secrets
from chatagents.domain.steps import Call, CallStep, Decision, Doubt, Fault, Intent, Result
from chatagents.domain.text import shorten, storable
from chatagents.runtime.arguments import checked
from chatagents.runtime.permissions import Toolbox
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.tool import ToolError, UnknownOutcomeError, Use
from chatagents.store.transaction import to_json

LONGEST_RESULT = 50_000
OVER_STEP_LIMIT = "Not run: the limit on tool calls for this answer is reached."

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, toolbox: Toolbox, secrets: Secrets) -> None:
        self._toolbox, self._secrets = toolbox, secrets

    async def take(self, run: Run, call: Call, stage: Stage) -> Outcome | None:
        """Give the call its result, or return the outcome that comes first."""
        try:
            result, ok = await self._attempt(run, call, stage), True
        except ToolError as error:
            result, ok = str(error), False
        except UnknownOutcomeError as error:
            log.warning("Run %d: the outcome of %s is unknown: %s", run.id, call.tool, error)
            run.steps += [Fault(text=f"{call.tool}: {error}"), Doubt(call.id)]
            sentence = f"I can't tell whether {call.tool} went through, so please check before running it again."
            return Failed(sentence, retry_label="Run it again")
        if isinstance(result, Concluded):
            run.steps.append(Result(call.id, text=result.result))
        if not isinstance(result, str):
            return result
        run.steps.append(Result(call.id, ok, text=shorten(self._secrets.mask(result), LONGEST_RESULT)))
        await run.journal.commit()
        return None

    async def _attempt(self, run: Run, call: Call, stage: Stage) -> str | Outcome:
        trail = run.trail(call.id)
        if trail and isinstance(trail[-1], Intent):
            raise UnknownOutcomeError("the service stopped during the call")
        decisions = {step.verdict: step for step in trail if isinstance(step, Decision)}
        if refusal := decisions.get("rejected") or decisions.get("expired"):
            return Declined(call.tool, refusal)
        if len(run.all(Result)) >= run.agent.max_steps:
            raise ToolError(OVER_STEP_LIMIT)
        if (offered := self._toolbox.offered(run, stage).get(call.tool)) is None:
            raise ToolError(f"Refused: you have no tool named {call.tool}.")
        tool = offered.tool
        arguments = await asyncio.to_thread(checked, call.arguments, tool.schema)
        # The settings may have changed a default while the card waited. What was approved is what was shown.
        if offered.permission.asks(arguments) and not (
            "approved" in decisions and decisions["approved"].text == storable(to_json(arguments))
        ):
            stage.ask(run, Approval(call.id, tool.name, arguments, tool.irreversible))
            return Waiting()
        key = _idempotency_key(trail)
        if tool.writes:
            run.steps.append(Intent(call.id, key))
            await run.journal.commit()
        stage.working(tool.name)
        return await tool.run(Use(run, stage, call.id, arguments, key))


def _idempotency_key(trail: list[CallStep]) -> str:
    """A repeat of the same call keeps its key, so the other side can tell."""
    return next((step.idempotency_key for step in trail if isinstance(step, Intent)), str(uuid.uuid4()))
