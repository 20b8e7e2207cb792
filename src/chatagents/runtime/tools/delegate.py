"""Hands a task to a sub-agent, which runs in the same loop and answers only its caller."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from chatagents.domain.agent import Agent
from chatagents.domain.outcomes import Answered, Halted, Outcome, OutOfBudget
from chatagents.domain.steps import Assignment, Delegated
from chatagents.runtime.privacy import has_read_private
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, takes
from chatagents.store import runs

DELEGATE = "delegate"
Advance = Callable[[Run, Stage], Awaitable[Outcome]]


def directory(agents: Sequence[Agent]) -> str:
    return "\n".join(f"- {agent.slug}: {agent.description or agent.title}" for agent in agents)


def delegate_tool(advance: Advance, deepest: Callable[[], int]) -> Tool:
    async def delegate(use: Use) -> str | Outcome:
        agent = next(each for each in use.stage.reports(use.run) if each.slug == use.arguments["agent"])
        child = await _sub_run(use, agent)
        if model := use.run.agent.sub_agent_model:
            cheaper = (
                {"model": model, "fallback": None} if "/" in model else {"tier": model, "model": None, "fallback": None}
            )
            child.agent = child.agent.model_copy(update=cheaper)
        outcome = await advance(child, use.stage)
        if has_read_private(child):
            use.run.private_calls.add(use.call)
        match outcome:
            case Answered(text, limit):
                return f"{text}\n\n({agent.slug} reached a limit before finishing.)" if limit else text
            case OutOfBudget(sentence) | Halted(sentence):
                raise ToolError(sentence)
        return outcome

    def shaped(tool: Tool, run: Run, stage: Stage) -> Tool | None:
        at_work = [each.agent.id for each in run.lineage()]
        reports = [agent for agent in stage.reports(run) if agent.id not in at_work and len(at_work) <= deepest()]
        schema = takes(agent={"type": "string", "enum": [agent.slug for agent in reports]}, task=TEXT)
        return (
            replace(tool, description=f"{tool.description}\n{directory(reports)}", schema=schema) if reports else None
        )

    description = "Get a task done by an agent that reports to you. It sees only the task. Several calls run at once."
    # The sub-agent's own calls have their timeouts, and its budget and steps bound it.
    return Tool(DELEGATE, description, takes(agent=TEXT, task=TEXT), delegate, timeout=None, shaped=shaped)


async def _sub_run(use: Use, agent: Agent) -> Run:
    caller, journal = use.run, use.run.journal
    if begun := [step.run for step in caller.trail(use.call) if isinstance(step, Delegated)]:
        return await journal.database.insist(lambda tx: journal.load(tx, runs.get(tx, begun[0]), caller.person, caller))
    terms, task = (
        Assignment(caller.assignment.spot, "delegation", f"{caller.agent.title} delegated it"),
        use.arguments["task"],
    )
    child = await journal.database.insist(
        lambda tx: journal.begin(tx, agent, caller.person, caller.conversation, terms, task, caller)
    )
    caller.steps.append(Delegated(use.call, child.id))  # Saved with the sub-agent's first step.
    return child
