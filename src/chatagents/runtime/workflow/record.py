"""What a workflow does to the world, each thing once. A resumed run gets the recorded results in their place."""

import math
import re
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from chatagents.domain.outcomes import Outcome, OutOfBudget
from chatagents.domain.steps import Call, Reply, Result, Usage
from chatagents.domain.text import shorten
from chatagents.runtime.gate import LONGEST_RESULT, Gate
from chatagents.runtime.model_call import Ask, ModelCaller, Sight
from chatagents.runtime.models.interface import Heard
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.tool import Tool, ToolError
from chatagents.store.transaction import to_json


class InterruptedRunError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Record:
    def __init__(self, run: Run, stage: Stage, gate: Gate, models: ModelCaller) -> None:
        self.run, self.stage, self._gate, self._models = run, stage, gate, models
        self._open = {call.id: call for call in run.open_calls()}
        self._done: dict[str, str] = {}
        self.failures: dict[str, list[str]] = defaultdict(list)
        for result in run.all(Result):
            self._note(result)

    def has_done(self, key: str) -> bool:
        return key in self._done

    async def call(self, key: str, name: str, arguments: object, own: Tool | None = None) -> str:
        """`key` is the same at each resumption. An `own` tool is part of the step, and needs no grant."""
        if key not in self._done:
            call = self._open.pop(number := await self._next_try(key), None)
            if call is None:
                self.run.steps.append(Reply("", Usage(), 0, (call := Call(number, name, to_json(arguments)),)))
            if outcome := await self._gate.take(self.run, call, self.stage, own):
                raise InterruptedRunError(outcome)
            result = self.run.trail(call.id)[-1]
            assert isinstance(result, Result)
            self._note(result)
            if not result.ok:
                raise ToolError(result.text)
        if len(self._done[key]) > LONGEST_RESULT - 100:
            raise ToolError(f"{name} gave more than {LONGEST_RESULT:,} characters, so its result is not whole.")
        return self._done[key]

    async def think(
        self, key: str, instructions: str, prompt: str, check: Callable[[str], str] = lambda text: ""
    ) -> str:
        """`check` gives what is wrong with an answer, if anything."""

        def compose(room: int, sight: Sight) -> Ask | None:
            ask = Ask(instructions, [Heard(prompt)])
            return ask if ask.tokens() <= room else None

        if key not in self._done:
            number = await self._next_try(key)
            for each in self.run.lineage():
                if each.history.tokens >= (each.current.budget.tokens or math.inf):
                    raise InterruptedRunError(
                        OutOfBudget(f"{each.agent.title} has spent its token budget.", renewable=True)
                    )
            reply = await self._models.call(self.run, compose, lambda draft: None)
            problem = "The model's answer was cut short." if reply.limit else check(reply.text)
            asked = Call(number, "model", to_json({"prompt": shorten(prompt, 2000)}))
            self.run.steps += [
                replace(reply, calls=(asked,), text=""),
                result := Result(number, not problem, text=problem or reply.text),
            ]
            self._note(result)
            await self.run.journal.commit()
            if problem:
                raise ToolError(problem)
        return self._done[key]

    async def _next_try(self, key: str) -> str:
        if outcome := await self.stage.halt(self.run):
            raise InterruptedRunError(outcome)
        return f"{key}~{len(self.failures[key])}"

    def _note(self, result: Result) -> None:
        key = re.sub(r"~\d+$", "", result.call)
        if result.ok:
            self._done[key] = result.text
        else:
            self.failures[key].append(result.text)
