"""The one path by which a definition changes: validated, versioned and audited."""

from collections.abc import Callable, Iterator, Mapping

from pydantic import ValidationError

from chatagents.admin import agent_files
from chatagents.admin.agent_files import AgentFile
from chatagents.admin.system_agents import FIXED_FOR_ORCHESTRATOR, ORCHESTRATOR_FIELDS, SYSTEM_AGENTS
from chatagents.domain import scopes
from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import ASK_IF, ORCHESTRATOR, Agent, Definition
from chatagents.domain.conditions import arguments_in
from chatagents.domain.fields import MisplacedError, is_person
from chatagents.domain.text import suggest
from chatagents.domain.tool_names import BUILTIN_TOOLS, ROUTING_TOOLS
from chatagents.domain.triggers import MOST_HAND_OFFS
from chatagents.domain.workflow import TOOL_PREFIX
from chatagents.settings import skills
from chatagents.settings.load import Setup
from chatagents.settings.rules import KINDS, Rules
from chatagents.store import agents, audit, entries, holdings, people
from chatagents.store.agents import Fields, Stored
from chatagents.store.database import peek
from chatagents.store.transaction import Tx

DELETED_FILES = "deleted_files"
"""What the file of an agent said when that was deleted from chat. Until the file changes, it stays deleted."""

Find = Callable[[str], Definition | None]


def apply_files(tx: Tx, rules: Rules) -> list[Agent]:
    """Bring the agents up to date with their files, and return them all."""
    stored, folder = agents.current(tx), rules.settings.agents_dir
    if not stored and not agent_files.paths_in(folder):
        agent_files.write_starters(folder)
    files = _live_files(rules, entries.of_kind(tx, DELETED_FILES))
    if ORCHESTRATOR not in stored:
        stored[ORCHESTRATOR] = change(tx, ORCHESTRATOR, None, ORCHESTRATOR_FIELDS, author="system")
    for slug, fields in SYSTEM_AGENTS.items():
        switch = {key: value for key, value in stored[slug].fields.items() if key == "status"} if slug in stored else {}
        stored[slug] = change(tx, slug, stored.get(slug), fields | switch, author="system")
    for slug in files.keys() & stored.keys():
        _make_way(tx, stored, slug, files[slug])
    for slug, (fields, from_file) in _news(stored, files).items():
        stored[slug] = change(tx, slug, stored.get(slug), fields, author="file")
        agents.remember_file(tx, slug, from_file)
    return _checked(files, stored, rules)


def check_files(setup: Setup, *, strictly: bool = True) -> tuple[Rules, list[Agent]]:
    """What would be in force after a start. Nothing is stored, so this works beside a running service."""

    def read(tx: Tx) -> tuple[dict[str, Stored], dict[str, dict[str, Fields]]]:
        return agents.current(tx), entries.of_kinds(tx, (*KINDS, DELETED_FILES))

    stored, given = peek(setup.settings.database, setup.settings.data_dir, read) or ({}, {})
    rules = Rules(setup.settings, given, setup.vault.open, skills.read_folder(setup.settings.skills_dir))
    files = _live_files(rules, given.get(DELETED_FILES, {}))
    stored.setdefault(ORCHESTRATOR, Stored(0, ORCHESTRATOR, 0, ORCHESTRATOR_FIELDS, None))
    stored |= {slug: Stored(0, slug, 0, fields, None) for slug, (fields, _) in _news(stored, files).items()}
    return rules, [
        agent
        for agent in _checked(files if strictly else {}, stored, rules)
        if not (agent.is_system or agent.is_deleted)
    ]


def change(
    tx: Tx, slug: str, stored: Stored | None, fields: Fields, *, author: str, actor: int | None = None, note: str = ""
) -> Stored:
    new = Definition.model_validate(fields)
    was, version = (stored.fields, stored.version + 1) if stored else ({}, 1)
    changed = sorted(key for key in was.keys() | fields.keys() if was.get(key, ...) != fields.get(key, ...))
    if stored and not changed:
        return stored
    agent = agents.add_version(tx, slug, version, fields, author, note)
    if (
        stored
        and (old := stored.agent()).audience == "personal"
        and (old.owner, "personal") != (new.owner, new.audience)
    ):
        # What a personal agent holds for everyone is its owner's alone, and stays so.
        owner = people.by_handle(tx, old.owner or "")
        holdings.rescope(tx, scopes.AGENT_WIDE, scopes.of_person(owner.id if owner else 0), agent)
    audit.record(tx, "agent_changed", actor=actor, agent=slug, version=version, fields=changed, author=author)
    return Stored(agent, slug, version, fields, stored.file_fields if stored else None)


def problems(slug: str, agent: Definition, rules: Rules, find: Find) -> Iterator[MisplacedError]:
    """Each thing that a definition refers to and that is not there."""
    for key in FIXED_FOR_ORCHESTRATOR if slug == ORCHESTRATOR else ():
        if key in agent.fields():
            yield MisplacedError("the Orchestrator is always active and open to every member. Remove this key.", key)
    yield from _tool_problems(agent, rules)
    for key in ("model", "fallback", "sub_agent_model"):
        try:
            if "/" in (model := getattr(agent, key) or ""):
                rules.settings.check_provider(model, key)
        except MisplacedError as error:
            yield error
    named = [(key, name) for key in ("approvers", "escalate_to") for name in getattr(agent, key)]
    for key, team in [*((key, name[5:]) for key, name in named if name.startswith("team:")), ("team", agent.team)]:
        if team and team not in rules.teams:
            fix = suggest(team, rules.teams) if rules.teams else "Add it under `teams`, or with `/team new`."
            yield MisplacedError(f"there is no team `{team}`. {fix}", key)
    if agent.role not in rules.roles:
        yield MisplacedError(f"there is no role `{agent.role}`. {suggest(agent.role, rules.roles)}", "role")
    yield from _trigger_problems(slug, agent, rules, find)
    for tool in agent.tools:
        other = find(tool.removeprefix(TOOL_PREFIX)) if tool.startswith(TOOL_PREFIX) else agent
        if other is not agent and not (other and other.steps):
            yield MisplacedError(f"there is no workflow `{tool.removeprefix(TOOL_PREFIX)}`.", "tools", tool)
    if agent.steps:
        from chatagents.runtime.workflow import checking

        yield from (MisplacedError(str(each), "steps", *each.path) for each in checking.problems(agent, rules, find))
    line, boss = [slug], agent.reports_to
    while boss and boss not in line and (above := find(boss)):
        line, boss = [*line, boss], above.reports_to
    if boss in line:
        yield MisplacedError(f"{' → '.join([*line, str(boss)])} is a loop. Remove one `reports_to`.", "reports_to")


def grant_problem(tool: str, grant: str, rules: Rules) -> str | None:
    """A server's tools are known only while it runs, so any name that begins with a server's is taken."""
    tools = [*BUILTIN_TOOLS, *rules.settings.actions, *rules.settings.mcp]
    if tool in ROUTING_TOOLS:
        return "routing offers this tool by itself. Remove it."
    if tool not in tools and not (rules.settings.server_of(tool) or tool.startswith(TOOL_PREFIX)):
        return f"there is no tool `{tool}`. {suggest(tool, tools)}"
    action = rules.settings.actions.get(tool)
    return condition_problem(tool, grant, action.argument_schema) if action else None


def condition_problem(tool: str, grant: str, schema: Fields) -> str | None:
    known = schema.get("properties", {})
    for name in arguments_in(grant.removeprefix(ASK_IF)).difference(known) if grant.startswith(ASK_IF) else ():
        return f"{tool} has no argument `{name}`. {suggest(name, known)}"
    return None


def _tool_problems(agent: Definition, rules: Rules) -> Iterator[MisplacedError]:
    for tool, grant in agent.tools.items():
        if problem := grant_problem(tool, grant, rules):
            yield MisplacedError(problem, "tools", tool)
    for table in agent.tables.keys() - rules.settings.tables.keys():
        yield MisplacedError(f"there is no table `{table}`. {suggest(table, rules.settings.tables)}", "tables", table)
    for name in agent.skills:
        if (skill := rules.skills.get(name)) is None:
            yield MisplacedError(f"there is no skill `{name}`. {suggest(name, rules.skills)}", "skills")
        elif skill.problem:
            yield MisplacedError(f"the skill `{name}` cannot be read. {skill.problem.rpartition('/')[2]}", "skills")


def _trigger_problems(slug: str, agent: Definition, rules: Rules, find: Find) -> Iterator[MisplacedError]:
    if agent.email and not rules.settings.email:
        yield MisplacedError("there is no mailbox. Name one in the settings, under `email`.", "email")
    for number, each in enumerate(agent.automations):
        if each.on in ("webhook", "email") and not getattr(agent, each.on):
            yield MisplacedError(
                f"an automation needs the agent's {each.on}. Turn that on, or remove the automation.",
                "automations",
                number,
            )
    for key in ("webhook", "email", "automations") if slug == ORCHESTRATOR else ():
        if getattr(agent, key):
            yield MisplacedError("the Orchestrator takes no events. Give this to another agent.", key)
    for path, aim in agent.aims():
        to = agent.aim_of(aim)[1]
        if agent.audience == "personal" and not is_person(to) and to not in agent.channels:
            yield MisplacedError("a personal agent can't post in a shared chat.", *path)
    lines: list[tuple[str, ...]] = [(slug,)]
    for _ in range(MOST_HAND_OFFS + 1):
        ends = [(line, agent if line == (slug,) else find(line[-1])) for line in lines]
        lines = list({other: (*line, other) for line, last in ends if last for other in last.on_success}.values())
        if loop := next((line for line in lines if line[-1] == slug), None):
            yield MisplacedError(f"{' → '.join(loop)} is a loop. Remove one hand-off.", "on_success")
            return


def _make_way(tx: Tx, stored: dict[str, Stored], slug: str, file: AgentFile) -> None:
    """A personal agent that was made in chat keeps all it has, under another slug, when a file takes its own."""
    agent = stored[slug].agent()
    if (
        stored[slug].file_fields is None
        and agent.audience == "personal"
        and agent.owner != Definition.model_validate(file.fields).owner
    ):
        agents.rename(tx, agent.id, new := f"{slug[:36]}-own-{agent.id}")
        stored[new] = change(
            tx,
            new,
            agents.by_slug(tx, new),
            stored.pop(slug).fields | {"name": agent.title},
            author="system",
            note=f"Renamed from {slug}",
        )
        audit.record(tx, "agent_renamed", actor=None, agent=new, was=slug)


def _live_files(rules: Rules, deleted: Mapping[str, Fields]) -> dict[str, AgentFile]:
    files = agent_files.read_folder(rules.settings.agents_dir)
    return {slug: file for slug, file in files.items() if deleted.get(slug) != file.fields}


def _news(stored: Mapping[str, Stored], files: Mapping[str, AgentFile]) -> dict[str, tuple[Fields, Fields]]:
    """For each agent whose file has changed: its new fields, and what its file now says."""
    news = {}
    for slug in sorted(stored.keys() | files.keys()):
        was, file = stored.get(slug), files.get(slug)
        before = (was and was.file_fields) or {}
        if file:
            now = file.fields
        elif before and slug != ORCHESTRATOR:
            now = before | {"status": "archived"}  # Its history stays, and the file coming back restores it.
        else:
            now = {}
        if now == before:
            continue
        # Only what changed in the file is applied, so it never undoes another change to another field. But a first
        # file takes nothing from an agent of its name that was made in chat, whose owner would gain its tools.
        inherited = was.fields if was and (before or slug == ORCHESTRATOR) else {}
        kept = {key: value for key, value in inherited.items() if key in now or key not in before}
        fields = kept | {key: value for key, value in now.items() if key not in before or before[key] != value}
        if file and "tools" in now and now["tools"] != before.get("tools") and "borrowed" not in now:
            fields.pop("borrowed", None)
        news[slug] = (ORCHESTRATOR_FIELDS if slug == ORCHESTRATOR else {}) | fields, now
        try:
            Definition.model_validate(news[slug][0])
        except ValidationError:
            if file:
                file.document.validate(Definition, fields)
            raise
    return news


def _checked(files: Mapping[str, AgentFile], stored: Mapping[str, Stored], rules: Rules) -> list[Agent]:
    current, found = {slug: each.agent() for slug, each in stored.items()}, []
    for slug, file in files.items():
        # What came from chat can be put right from chat, and must not keep the service from starting.
        filed = Definition.model_validate(file.fields)
        in_file = set(map(str, problems(slug, filed, rules, current.get)))
        errors = [error for error in problems(slug, current[slug], rules, current.get) if str(error) in in_file]
        named = [("reports_to", filed.reports_to)] * (filed.reports_to == current[slug].reports_to)
        named += [("on_success", each) for each in filed.on_success if each in current[slug].on_success]
        for key, other in named:
            if other and other not in current:
                fix = suggest(
                    other, (each.slug for each in current.values() if not (each.is_system or each.is_deleted))
                )
                errors.append(MisplacedError(f"there is no agent `{other}`. {fix}", key))
        found += [str(file.document.problem(error.path, str(error))) for error in errors[:1]]
    if found:
        raise SetupError("\n".join(found))
    return list(current.values())
