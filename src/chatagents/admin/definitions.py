"""The one path by which a definition changes: validated, versioned and audited."""

from collections.abc import Callable, Iterator, Mapping

from pydantic import ValidationError

from chatagents.admin import agent_files
from chatagents.admin.agent_files import AgentFile
from chatagents.admin.system_agents import FIXED_FOR_ORCHESTRATOR, ORCHESTRATOR_FIELDS, SYSTEM_AGENTS
from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import ASK_IF, ORCHESTRATOR, Agent, Definition
from chatagents.domain.conditions import arguments_in
from chatagents.domain.fields import MisplacedError
from chatagents.domain.text import suggest
from chatagents.settings.load import Setup
from chatagents.settings.rules import KINDS, Rules
from chatagents.settings.schema import BUILTIN_TOOLS, ROUTING_TOOLS
from chatagents.store import agents, audit, entries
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
    for slug, (fields, from_file) in _news(stored, files).items():
        stored[slug] = change(tx, slug, stored.get(slug), fields, author="file")
        agents.remember_file(tx, slug, from_file)
    return _checked(files, stored, rules)


def check_files(setup: Setup, *, strictly: bool = True) -> tuple[Rules, list[Agent]]:
    """What would be in force after a start. Nothing is stored, so this works beside a running service."""

    def read(tx: Tx) -> tuple[dict[str, Stored], dict[str, dict[str, Fields]]]:
        return agents.current(tx), entries.of_kinds(tx, (*KINDS, DELETED_FILES))

    stored, given = peek(setup.settings.database, setup.settings.data_dir, read) or ({}, {})
    rules = Rules(setup.settings, given, setup.vault.open)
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
    Definition.model_validate(fields)
    was, version = (stored.fields, stored.version + 1) if stored else ({}, 1)
    changed = sorted(key for key in was.keys() | fields.keys() if was.get(key, ...) != fields.get(key, ...))
    if stored and not changed:
        return stored
    agent = agents.add_version(tx, slug, version, fields, author, note)
    audit.record(tx, "agent_changed", actor=actor, agent=slug, version=version, fields=changed, author=author)
    return Stored(agent, slug, version, fields, stored.file_fields if stored else None)


def problems(slug: str, agent: Definition, rules: Rules, find: Find) -> Iterator[MisplacedError]:
    """Each thing that a definition refers to and that is not there."""
    for key in FIXED_FOR_ORCHESTRATOR if slug == ORCHESTRATOR else ():
        if key in agent.fields():
            yield MisplacedError("the Orchestrator is always active and open to every member. Remove this key.", key)
    yield from _tool_problems(agent, rules)
    for key, model in (("model", agent.model), ("fallback", agent.fallback)):
        try:
            if model:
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
    line, boss = [slug], agent.reports_to
    while boss and boss not in line and (above := find(boss)):
        line, boss = [*line, boss], above.reports_to
    if boss in line:
        yield MisplacedError(f"{' → '.join([*line, str(boss)])} is a loop. Remove one `reports_to`.", "reports_to")


def grant_problem(tool: str, grant: str, rules: Rules) -> str | None:
    tools = [*BUILTIN_TOOLS, *rules.settings.actions]
    if tool in ROUTING_TOOLS:
        return "routing offers this tool by itself. Remove it."
    if tool not in tools:
        return f"there is no tool `{tool}`. {suggest(tool, tools)}"
    if grant.startswith(ASK_IF) and (action := rules.settings.actions.get(tool)):
        known = action.argument_schema.get("properties", {})
        for name in arguments_in(grant.removeprefix(ASK_IF)).difference(known):
            return f"{tool} has no argument `{name}`. {suggest(name, known)}"
    return None


def _tool_problems(agent: Definition, rules: Rules) -> Iterator[MisplacedError]:
    for tool, grant in agent.tools.items():
        if problem := grant_problem(tool, grant, rules):
            yield MisplacedError(problem, "tools", tool)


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
        errors = list(problems(slug, current[slug], rules, current.get))
        if (boss := current[slug].reports_to) and boss not in current:
            fix = suggest(boss, (each.slug for each in current.values() if not (each.is_system or each.is_deleted)))
            errors.append(MisplacedError(f"there is no agent `{boss}`. {fix}", "reports_to"))
        found += [str(file.document.problem(error.path, str(error))) for error in errors[:1]]
    if found:
        raise SetupError("\n".join(found))
    return list(current.values())
