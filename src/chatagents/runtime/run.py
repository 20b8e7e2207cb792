"""A run in memory, and the journal that writes a run and its sub-agents to the database together."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from chatagents.domain.agent import Agent
from chatagents.domain.outcomes import (
    Answered,
    Concluded,
    Declined,
    Failed,
    Halted,
    HandedBack,
    Outcome,
    OutOfBudget,
    Paused,
    Routed,
    Waiting,
)
from chatagents.domain.people import Person
from chatagents.domain.steps import (
    Assignment,
    Call,
    CallStep,
    Enclosure,
    History,
    Input,
    Reply,
    Result,
    Status,
    Step,
    Usage,
)
from chatagents.store import agents, histories, runs
from chatagents.store.database import Database, Unit
from chatagents.store.transaction import Tx

_STATUS: dict[type[Outcome], Status] = {
    Answered: "answered",
    Concluded: "answered",
    Waiting: "waiting",
    Paused: "paused",
    Halted: "stopped",
    Routed: "passed",
    HandedBack: "passed",
    Declined: "declined",
    OutOfBudget: "out_of_budget",
    Failed: "failed",
}


@dataclass
class Run:
    id: int
    agent: Agent
    """The version that the run began with. Permissions are always read from the current one."""
    person: Person
    conversation: int
    assignment: Assignment
    journal: "Journal"
    caller: "Run | None"
    steps: list[Step]
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    """At work before it was last taken up."""
    taken_up_at: float = 0
    history: History = field(default_factory=History)
    status: Status = "running"
    saved_steps: int = 0
    saved_tokens: int = 0
    current: Agent = field(init=False)
    """The agent as it was defined when the run was last checked."""

    def __post_init__(self) -> None:
        self.current = self.agent

    def lineage(self) -> Iterator["Run"]:
        """This run, then its callers up to the top."""
        run: Run | None = self
        while run:
            yield run
            run = run.caller

    @property
    def top(self) -> "Run":
        return self.caller.top if self.caller else self

    def all(self, kind: type[runs.S]) -> list[runs.S]:
        return [step for step in self.steps if isinstance(step, kind)]

    def trail(self, call: str) -> list[CallStep]:
        return [step for step in self.steps if isinstance(step, CallStep) and step.call == call]

    def open_calls(self) -> list[Call]:
        done = {result.call for result in self.all(Result)}
        return [call for reply in self.all(Reply) for call in reply.calls if call.id not in done]

    def charge(self, usage: Usage) -> None:
        for run in self.lineage():
            run.usage += usage
            run.history.tokens += usage.tokens

    def end_with(self, outcome: Outcome) -> None:
        self.status = "passed" if self.assignment.muted and isinstance(outcome, Answered) else _STATUS[type(outcome)]


class Journal:
    """The work of one inbox event. What is added to its runs is written at the next `save`, all or nothing."""

    def __init__(self, database: Database, event: int, quiet_period: float) -> None:
        self.database, self.event, self._quiet_period = database, event, quiet_period
        self._runs: list[Run] = []
        self._effects: list[Unit[object]] = []

    def begin(
        self,
        tx: Tx,
        agent: Agent,
        person: Person,
        conversation: int,
        assignment: Assignment,
        request: str,
        caller: Run | None = None,
    ) -> Run:
        root = caller.top.id if caller else None
        run_id = runs.add(tx, conversation, person.id, agent, assignment, self.event, root)
        steps: list[Step] = [Input((assignment.spot.origin or assignment.spot).message, text=request)]
        if assignment.enclosed and assignment.enclosed.files:
            steps.append(Enclosure(assignment.enclosed.files))
        runs.append(tx, run_id, 0, steps)
        return self._adopt(
            tx, Run(run_id, agent, person, conversation, assignment, self, caller, steps, taken_up_at=tx.now)
        )

    def load(self, tx: Tx, record: runs.Record, person: Person, caller: Run | None = None) -> Run:
        agent = agents.version(tx, record.agent, record.agent_version)
        steps = runs.steps_of(tx, record.id)
        run = Run(record.id, agent, person, record.conversation, record.assignment, self, caller, steps, record.usage)
        run.seconds, run.taken_up_at = record.seconds, tx.now
        self._save_status(tx, run)
        return self._adopt(tx, run)

    def also(self, effect: Unit[object]) -> None:
        """Do this in the same transaction as the steps added so far."""
        self._effects.append(effect)

    def save(self, tx: Tx) -> None:
        for run in self._runs:
            runs.append(tx, run.id, run.saved_steps, run.steps[run.saved_steps :])
            self._save_status(tx, run)
            if not run.caller and (spent := run.usage.tokens - run.saved_tokens):
                histories.spend(tx, run.conversation, run.agent.id, spent, self._quiet_period)
        for effect in self._effects:
            effect(tx)
        tx.after(self._saved)

    async def commit(self) -> None:
        await self.database.insist(self.save)

    def _adopt(self, tx: Tx, run: Run) -> Run:
        run.saved_steps, run.saved_tokens = len(run.steps), run.usage.tokens
        if run.caller:
            run.history.tokens = run.usage.tokens
        else:
            run.history = histories.load(
                tx,
                run.conversation,
                run.agent.id,
                besides=run.id,
                quiet_period=self._quiet_period,
                with_runs=run.agent.history > 0,
            )
        tx.after(lambda: self._runs.append(run))
        return run

    def _save_status(self, tx: Tx, run: Run) -> None:
        in_history = not (run.caller or run.assignment.muted or run.status in ("passed", "paused"))
        runs.save(tx, run.id, run.status, run.usage, self.event, in_history, run.seconds + tx.now - run.taken_up_at)

    def _saved(self) -> None:
        for run in self._runs:
            run.saved_steps, run.saved_tokens = len(run.steps), run.usage.tokens
        self._runs = [run for run in self._runs if run.status == "running"]
        self._effects.clear()
