"""The agent loop. New messages, resumed runs and sub-agents all enter here."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

import aiohttp

from chatagents.domain.agent import Agent
from chatagents.domain.outcomes import Answered, Declined, Failed, Outcome, Waiting
from chatagents.domain.prompts import SPENDING
from chatagents.domain.secrets import Secrets
from chatagents.domain.steps import Briefed, Decision, Enclosure, Limit, Reply, Result
from chatagents.domain.text import SERVICE_NOTE
from chatagents.runtime.alerts import Alerts
from chatagents.runtime.budget import OverBudgetError, PastBoundError, near_token_budget
from chatagents.runtime.enclosures import IMAGE, load_files
from chatagents.runtime.gate import Gate
from chatagents.runtime.ledger import Ledger
from chatagents.runtime.model_call import Ask, ModelCaller, NoAnswerError, Sight
from chatagents.runtime.models.interface import Heard, ModelError
from chatagents.runtime.models.providers import Providers
from chatagents.runtime.permissions import Toolbox
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.summary import condense
from chatagents.runtime.tools.tool import Tool
from chatagents.runtime.transcript import fitted, tokens_in
from chatagents.settings.rules import Rules
from chatagents.store import runs

_WRAP_UP: dict[Limit, str] = {
    "steps": f"{SERVICE_NOTE} You have no tool calls left for this answer. Sum up what is done and what remains.",
    "tokens": f"{SERVICE_NOTE} The token budget is nearly spent. Answer briefly without tools, "
    "and sum up what is done and what remains.",
}


class Runtime:
    def __init__(
        self,
        providers: Providers,
        tools: Iterable[Tool],
        rules: Callable[[], Rules],
        ledger: Ledger,
        alerts: Alerts,
        secrets: Secrets,
        session: aiohttp.ClientSession,
    ) -> None:
        self.providers, self.ledger, self.alerts, self.session = providers, ledger, alerts, session
        self.toolbox = Toolbox(tools, self.advance, rules, session)
        self._models = ModelCaller(providers, rules, ledger, alerts, secrets)
        self._gate = Gate(self.toolbox, secrets)

    async def advance(self, run: Run, stage: Stage) -> Outcome:
        """Take the run as far as it can go. The caller saves the journal along with what it does next."""
        try:
            outcome = await self._loop(run, stage)
        except OverBudgetError as error:
            outcome = error.outcome
        except PastBoundError as error:
            stage.ask(error.run, error.request)
            outcome = Waiting()
        except NoAnswerError as error:
            outcome = Failed(str(error), by_model=error.by_model)
        run.end_with(outcome)
        return outcome

    async def _loop(self, run: Run, stage: Stage) -> Outcome:
        if stage.current(run.agent).role == "none":
            return Failed(f"{run.agent.title} has no role, so it can't work until an admin gives it one.")
        if outcome := _refused_spending(run) or await stage.halt(run):
            return outcome
        await condense(run, self._models)
        while True:
            for call in run.open_calls():
                if outcome := await stage.halt(run) or await self._gate.take(run, call, stage):
                    return outcome
            if outcome := await stage.halt(run):
                return outcome
            reply = await self._think(run, stage)
            run.steps.append(reply)
            if not reply.calls:
                return Answered(reply.text, reply.limit)
            await stage.remark(run, reply)
            await run.journal.commit()

    async def _think(self, run: Run, stage: Stage) -> Reply:
        tools = [offered.tool for offered in self.toolbox.offered(run, stage).values()]
        summary = run.history.summary and f"Summary of the earlier conversation:\n{run.history.summary}"
        instructions = "\n\n".join(filter(None, (run.agent.briefing, _mandate(run.agent), stage.guidance(run))))
        self._record_briefing(run, instructions, tools)
        # The summary comes last so that the start of the prompt stays the same, for providers that cache it.
        frame = Ask("\n\n".join(filter(None, (instructions, summary))), (), tools)
        reserved = frame.tokens() + tokens_in(_WRAP_UP["tokens"])

        files = await load_files(run)
        asked_about = {file.id for step in run.all(Enclosure) if not step.background for file in step.files}
        essential = {key: text for key, text in files.items() if key in asked_about or not text.startswith(IMAGE)}

        def compose(room: int, sight: Sight) -> Ask | None:
            if sight == "none" and any(text.startswith(IMAGE) for text in essential.values()):
                raise ModelError("blind", "it does not take images")
            shown = files if sight == "all" else essential
            if (fit := fitted(run.history.runs, run.steps, room - reserved, shown)) is None:
                return None
            ask = Ask(frame.instructions, fit.lines, tools, skimmed=fit.skimmed)
            limit: Limit | None = "steps" if len(run.all(Result)) > run.agent.max_steps else None
            if near_token_budget(run, ask.tokens):
                limit = "tokens"
            return replace(ask, lines=[*fit.lines, Heard(_WRAP_UP[limit])], tools=(), limit=limit) if limit else ask

        return await self._models.call(run, compose, lambda draft: stage.watch(run, draft))

    def _record_briefing(self, run: Run, instructions: str, tools: list[Tool]) -> None:
        digest = hashlib.blake2b(instructions.encode(), digest_size=16).hexdigest()
        past = tuple(past.id for past in run.history.runs)
        briefed = Briefed(digest, tuple(tool.name for tool in tools), past, text=run.history.summary)
        if run.all(Briefed)[-1:] != [briefed]:
            run.steps.append(briefed)
            run.journal.also(lambda tx: runs.keep_instructions(tx, digest, instructions))


def _refused_spending(run: Run) -> Outcome | None:
    refusals = (step for step in run.trail(SPENDING) if isinstance(step, Decision) and step.verdict != "approved")
    return next((Declined("more spending", step) for step in refusals), None)


def _mandate(agent: Agent) -> str:
    parts = {
        "You own": agent.mandate.owns,
        "You may do alone": agent.mandate.alone,
        "You must escalate to a person, and never decide yourself": agent.mandate.escalate,
    }
    return "\n".join(f"{heading}: {text}" for heading, text in parts.items() if text)
