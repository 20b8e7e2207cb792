"""Work that one agent leaves in another's inbox. It waits there for the same person, in the same place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from chatagents.domain.text import one_line
from chatagents.resources.reach import own_scope
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.delegate import directory
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, takes
from chatagents.store import holdings, triggers
from chatagents.store.holdings import Holding
from chatagents.store.transaction import Tx
from chatagents.store.triggers import Trigger

LONGEST, MOST_WAITING = 2000, 10


def waiting(tx: Tx, agent: int, run: Run) -> list[Holding]:
    return [each for each in holdings.of_agent(tx, agent, [own_scope(run)], "work") if each.person == run.person.id]


def listed(work: Sequence[Holding]) -> str:
    lines = [f"{each.id}. From {each.name}: {' '.join(each.text.split())}" for each in work]
    return (
        "\n".join(["Work that other agents left in your inbox. Close each item once it is done:", *lines])
        if lines
        else ""
    )


def follow_ups(tx: Tx, run: Run) -> list[Trigger]:
    theirs = triggers.of_person(tx, run.person.handles, "follow_up")
    return [each for each in theirs if (each.agent, each.to) == (run.agent.id, run.assignment.spot.address.handle)]


def listed_follow_ups(found: Sequence[Trigger]) -> str:
    lines = [f"{each.id}. {one_line(each.text, 200)}" for each in found[-MOST_WAITING:]]
    return "\n".join(["Your open follow-ups. Close each once it is settled:", *lines]) if lines else ""


def work_tools(note_holder: Callable[[Tx, int], None]) -> list[Tool]:
    async def leave(use: Use) -> str:
        run, task = use.run, use.arguments["task"]
        agent = next(each for each in use.stage.chain(run) if each.slug == use.arguments["agent"])
        if len(await use.read(lambda tx: waiting(tx, agent.id, run))) >= MOST_WAITING:
            raise ToolError(f"{agent.slug} has {MOST_WAITING} items waiting, which is the most.")
        run.journal.also(
            lambda tx: holdings.add(tx, agent.id, own_scope(run), "work", run.agent.title, task, run.person.id)
        )
        run.journal.also(lambda tx: note_holder(tx, agent.id))
        return (
            f"Left for {agent.slug}, which sees it when it next works for this person here. It has not been done yet."
        )

    return [
        Tool(
            "leave_work",
            "Leave a task in the inbox of an agent above or below you, and go on without waiting.",
            takes(agent=TEXT, task=TEXT),
            leave,
            writes=True,
            public=False,
            keeps_notes=True,
            in_store=True,
            shaped=_for_its_chain,
        ),
        Tool("close_work", "Close an item in your inbox.", takes(item={"type": "integer"}), _close, public=False),
    ]


def _for_its_chain(tool: Tool, run: Run, stage: Stage) -> Tool | None:
    if not (agents := stage.chain(run)):
        return None
    schema = takes(agent={"type": "string", "enum": [each.slug for each in agents]}, task=TEXT | {"maxLength": LONGEST})
    return replace(tool, description=f"{tool.description}\n{directory(agents)}", schema=schema)


async def _close(use: Use) -> str:
    for item in await use.read(lambda tx: waiting(tx, use.run.agent.id, use.run)):
        if item.id == use.arguments["item"]:
            use.run.journal.also(partial(holdings.drop, holding=item))
            return "Closed."
    raise ToolError("Your inbox has no item with that number.")
