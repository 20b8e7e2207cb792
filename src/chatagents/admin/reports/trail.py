"""One run, written out from its steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from chatagents.admin.reports.claims import unverified
from chatagents.domain.agent import Agent
from chatagents.domain.prompts import SPENDING
from chatagents.domain.steps import (
    Briefed,
    Context,
    Decision,
    Delegated,
    Doubt,
    Enclosure,
    Fault,
    Input,
    Intent,
    Reply,
    Result,
    Step,
    Summary,
)
from chatagents.domain.text import counted, shorten
from chatagents.runtime.tools.tool import Tool
from chatagents.store import agents, runs
from chatagents.store.transaction import Tx

_ACTING = ("send_file", "send_update", "escalate")


@dataclass(frozen=True)
class Trail:
    """A run with its sub-agents' runs."""

    records: Sequence[runs.Record]
    agents: Mapping[int, Agent]
    steps: Mapping[int, Sequence[Step]]
    instructions: Mapping[str, str]

    @property
    def top(self) -> runs.Record:
        return self.records[0]

    def of_kind(self, kind: type[runs.S], run: int | None = None) -> list[runs.S]:
        return [step for step in self.steps[run or self.top.id] if isinstance(step, kind)]

    def claims(self, tools: Mapping[str, Tool]) -> list[str]:
        done = []
        for run in self.steps:
            names = {call.id: call.tool for reply in self.of_kind(Reply, run) for call in reply.calls}
            writes = {step.call for step in self.of_kind(Intent, run)}
            for result in (each for each in self.of_kind(Result, run) if each.ok and names[each.call] != "delegate"):
                name = names[result.call]
                description = tools[name].description if name in tools else ""
                done.append(
                    (
                        f"{name} {description}",
                        result.call in writes or name in _ACTING or (name in tools and tools[name].writes),
                        result.text,
                    )
                )
        return unverified("\n".join(reply.text for reply in self.of_kind(Reply)), done)

    def written(self, longest: int, run: int | None = None) -> Iterator[str]:
        """`longest` is the most that is shown of any one text."""
        names = {call.id: call.tool for reply in self.of_kind(Reply, run) for call in reply.calls} | {
            SPENDING: SPENDING
        }
        for step in self.steps[run or self.top.id]:
            text = shorten(step.text, longest)
            match step:
                case Input():
                    yield f"INPUT\n{text}"
                case Context() if text:
                    yield f"CONTEXT\n{text}"
                case Enclosure(files):
                    yield f"FILES\n{', '.join(file.name for file in files)}"
                case Briefed(digest, tools, history, skills):
                    yield f"PROMPT\n{shorten(self.instructions[digest], longest)}"
                    yield f"SKILLS\n{', '.join(skills) or 'none'}"
                    yield f"TOOLS OFFERED\n{', '.join(tools) or 'none'}"
                    earlier = f"earlier runs {', '.join(map(str, history))}" if history else "no earlier turn"
                    yield f"CONTEXT USED\n{earlier}" + f", and:\n{text}" * bool(text)
                case Summary(model, usage):
                    yield f"SUMMARISED by {model}, {usage.cost}"
                case Reply(model="", calls=calls_made):
                    asked = (
                        f"{call.id.rpartition('~')[0].upper()}\n→ {call.tool} {shorten(call.arguments, longest)}"
                        for call in calls_made
                    )
                    yield "\n".join(asked) or f"OUTPUT\n{text}"
                case Reply():
                    heading = f"{'MODEL' if step.calls else 'OUTPUT'} ({step.model}, {step.seconds:.1f} s, "
                    calls = (f"→ {call.tool} {shorten(call.arguments, longest)}" for call in step.calls)
                    yield "\n".join(
                        filter(
                            None, (f"{heading}{counted(step.usage.tokens, 'token')}, {step.usage.cost})", text, *calls)
                        )
                    )
                case Decision():
                    answer = f": {text}" * (step.verdict == "answered")
                    yield f"DECISION on {names[step.call]}\n{step.verdict}{step.name and ' by '}{step.name}{answer}"
                case Delegated(run=child):
                    yield f"SUB-AGENT {self.agents[child].title}, version {self.agents[child].version}"
                    yield from ("│ " + block.replace("\n", "\n│ ") for block in self.written(longest, child))
                case Result():
                    yield f"{'RESULT' if step.ok else 'FAILURE'} of {names[step.call]}\n{text}"
                case Doubt():
                    yield f"OUTCOME UNKNOWN of {names[step.call]}"
                case Fault():
                    yield f"FAULT\n{text}"


def load(tx: Tx, records: Sequence[runs.Record]) -> Trail:
    steps = {record.id: runs.steps_of(tx, record.id) for record in records}
    digests = {step.instructions for each in steps.values() for step in each if isinstance(step, Briefed)}
    used = {record.id: agents.version(tx, record.agent, record.agent_version) for record in records}
    return Trail(records, used, steps, {digest: runs.instructions_of(tx, digest) for digest in digests})
