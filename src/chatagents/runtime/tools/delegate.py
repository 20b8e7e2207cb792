"""Hands a task to a sub-agent, which runs in the same loop and answers only its caller."""

from collections.abc import Awaitable, Callable, Sequence

from chatagents.domain.agent import Agent
from chatagents.domain.outcomes import Answered, Halted, Outcome, OutOfBudget
from chatagents.domain.steps import Assignment, Delegated
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, takes
from chatagents.store import runs
from chatagents.store.transaction import Tx

Advance = Callable[[Run, Stage], Awaitable[Outcome]]


def directory(agents: Sequence[Agent]) -> str:
    return "\n".join(f"- {agent.slug}: {agent.description or agent.title}" for agent in agents)


def delegate_tool(reports: Sequence[Agent], advance: Advance) -> Tool:
    by_slug = {agent.slug: agent for agent in reports}

    async def delegate(use: Use) -> str | Outcome:
        agent = by_slug[use.arguments["agent"]]
        child = await use.run.journal.database.write(lambda tx: _sub_run(tx, use, agent))
        match outcome := await advance(child, use.stage):
            case Answered(text, limit):
                return f"{text}\n\n({agent.slug} reached a limit before finishing.)" if limit else text
            case OutOfBudget(sentence) | Halted(sentence):
                raise ToolError(sentence)
            case _:
                return outcome

    return Tool(
        "delegate",
        f"Get a task done by an agent that reports to you. It sees only the task.\n{directory(reports)}",
        takes(agent={"type": "string", "enum": list(by_slug)}, task=TEXT),
        delegate,
    )


def _sub_run(tx: Tx, use: Use, agent: Agent) -> Run:
    caller = use.run
    for step in caller.trail(use.call):
        if isinstance(step, Delegated):
            return caller.journal.load(tx, runs.get(tx, step.run), caller.person, caller)
    assignment = Assignment(caller.assignment.spot, "delegation", f"{caller.agent.title} delegated it")
    child = caller.journal.begin(
        tx, agent, caller.person, caller.conversation, assignment, use.arguments["task"], caller
    )
    caller.steps.append(Delegated(use.call, child.id))
    caller.journal.save(tx)
    return child
