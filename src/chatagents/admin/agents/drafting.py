"""Changes that a model words: the Builder's, from plain words, and an agent's own. Each ends in a proposal."""

from typing import Any

from chatagents.admin import agent_files, lookup
from chatagents.admin.agents.changes import merged, propose
from chatagents.admin.words import Words
from chatagents.domain.agent import BUILDER, Agent, Definition
from chatagents.domain.events import Command, Draft, Task
from chatagents.domain.fields import TIERS, plain_key
from chatagents.domain.forms import Field
from chatagents.domain.outcomes import Concluded, Outcome
from chatagents.domain.text import one_line
from chatagents.domain.tool_names import MEMBERS_TOOLS
from chatagents.domain.workflow import FIELD_TYPES, SHAPES
from chatagents.orchestrator.order import STALE, Order, RefusalError
from chatagents.runtime.arguments import LONGEST_ARGUMENTS
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, takes

PROPOSED = "Shown to the person. Nothing changes unless they press Apply."
MOST_TOOLS_LISTED = 60


def describe(order: Order, words: Words, kind: str = "agent") -> None:
    field = Field("wish", "Describe the agent that you want.", "text", "What should it do, for whom, and how?")
    wish = order.form("New agent", field, given={"wish": words.rest})["wish"]
    _ask_builder(order, f"Draft a new {kind}. The person wants:\n{wish}", None)


def edit(order: Order, words: Words) -> None:
    agent = lookup.managed_agent(order, words)
    if agent.is_system:
        raise RefusalError(f"{agent.title} is a system agent. It can only be switched on and off.")
    if draft := order.command.draft:
        if draft.version != agent.version:
            raise RefusalError(STALE)
        propose(order, agent, merged(agent, draft.changes), trims=True, note=draft.note)
        return
    field = Field("wish", "What should change?", "text", "In your own words, like: improve this briefing.")
    wish = order.form(f"Change {agent.title}", field, given={"wish": words.rest})["wish"]
    if len(agent.briefing) > LONGEST_ARGUMENTS * 3 // 4:
        raise RefusalError(
            f"Its briefing is too long to redraft. Use `/agent set {agent.slug}`, or export and import it."
        )
    shown = Definition.model_validate({key: value for key, value in agent.fields().items() if key in _DRAFTED})
    _ask_builder(
        order, f"<agent>\n{agent_files.written(shown)}</agent>\nChange this agent. The person wants:\n{wish}", agent
    )


def _ask_builder(order: Order, request: str, subject: Agent | None) -> None:
    if order.roster.agents[BUILDER].status != "active":
        raise RefusalError("The Builder is switched off, so plain words can't be used. `/agent` shows the other ways.")
    tools = order.core.runtime.toolbox.grantable
    grantable = [
        *MEMBERS_TOOLS,
        *([*order.rules.settings.actions, *order.rules.settings.mcp] if order.by_admin else order.rules.offers),
    ]
    lines = [
        f"- {name}({', '.join(tools[name].schema.get('properties', ()))}): {one_line(tools[name].description, 100)}"
        for name in grantable
        if name in tools and not tools[name].group and not tools[name].implied_by and name != "close_work"
    ]
    text = "\n".join([request, "", "Tools that can be granted:", *lines[:MOST_TOOLS_LISTED]])
    spot, about = order.spot.in_private(), (subject.slug, subject.version) if subject else None
    task = Task(
        f"draft:{order.entry.id}",
        spot,
        order.person.id,
        BUILDER,
        text,
        "drafting",
        "you asked for a draft",
        subject=about,
    )
    order.core.queue(order.tx, task)
    order.say("The Builder is drafting it" + (" in our direct chat." if order.spot.discreet else "…"))


async def _draft_agent(use: Use) -> Outcome:
    given = {plain_key(key): value for key, value in (use.arguments | use.arguments.get("settings", {})).items()}
    changes: dict[str, Any] = {key: value for key, value in given.items() if key not in ("settings", "note")}
    if isinstance(changes.get("tools"), list):
        changes["tools"] = dict.fromkeys(map(str, changes["tools"]), "default")
    slug, version = use.run.assignment.subject or ("", 0)
    draft = Draft(changes, version, str(given.get("note", "")))
    return await _put_to_the_person(use, Command("agent", f"edit {slug}" if slug else "new", draft=draft))


async def _propose_change(use: Use) -> Outcome:
    agent, add, remove = use.stage.current(use.run.agent), use.arguments.get("add", ""), use.arguments.get("remove", "")
    if remove and agent.briefing.count(remove) != 1:
        raise ToolError("`remove` must be words that stand exactly once in your briefing.")
    briefing = agent.briefing.replace(remove, add) if remove else f"{agent.briefing}\n{add}"
    draft = Draft({"briefing": briefing.strip()}, agent.version, f"Proposed by {agent.title}")
    return await _put_to_the_person(use, Command("agent", f"edit {agent.slug}", draft=draft))


async def _put_to_the_person(use: Use, command: Command) -> Outcome:
    if refusal := await use.stage.propose(use.run, command):
        raise ToolError(refusal)
    return Concluded(PROPOSED)


_STRING = {"type": "string"}
_PROPERTIES: dict[str, dict[str, Any]] = {
    "name": _STRING,
    "icon": _STRING,
    "description": _STRING,
    "category": _STRING,
    "examples": {"type": "array", "items": _STRING},
    "briefing": TEXT,
    "mandate": takes(owns=_STRING, alone=_STRING, escalate=_STRING, optional=("owns", "alone", "escalate")),
    "tools": {"description": "Tool names, each with allow, ask or deny", "type": ["object", "array"], "items": _STRING},
    "settings": {
        "description": f"Only if asked for: tier ({', '.join(TIERS)}), temperature (0 to 1), max_steps, history, "
        "budget {usd, day_usd, month_usd}, voice, show_cost, rank, reports_to, team, status",
        "type": "object",
    },
    "steps": {
        "description": "Only for a workflow: all its fixed steps, in order. "
        "Each has `type`, and may have `output` (a name "
        "for its value) and `if`. The types' keys, with ? for optional: "
        + "; ".join(f"{kind}: {', '.join(keys)}" for kind, keys in SHAPES.items())
        + ". Texts are Jinja templates over input, person.name, "
        "today and earlier outputs; in filter, map and loop also "
        f"item. `fields` maps names to {{type, label, choices, optional}}, with the types {', '.join(FIELD_TYPES)}. "
        "Grant each tool that a step names. The last step's value is the answer",
        "type": "array",
        "items": {"type": "object"},
    },
    "note": {"description": "One line on what changed", "type": "string"},
}
_DRAFTED = (*_PROPERTIES, "tier", "temperature", "max_steps", "history", "budget", "voice", "show_cost", "rank")

DRAFTING_TOOLS = (
    Tool("draft_agent", "Show the person your draft.", takes(optional=tuple(_PROPERTIES), **_PROPERTIES), _draft_agent),
    Tool(
        "propose_change",
        "Propose a change to your own briefing, only when told how to work from now on.",
        takes(add=_STRING, remove=_STRING, optional=("add", "remove")),
        _propose_change,
        public=False,
    ),
)
