"""Each agent's folder. It is rows in the store and not a place on a disk, so there is nowhere to leave it for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from chatagents.domain import scopes
from chatagents.domain.text import counted, suggest
from chatagents.domain.tool_names import FILES
from chatagents.resources.memory import if_for_everyone, require_keeper, scope_meant
from chatagents.resources.reach import held_in
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, part_of, takes
from chatagents.store import holdings
from chatagents.store.holdings import Holding
from chatagents.store.transaction import Tx

LARGEST, MOST_FILES = 1_000_000, 200
"""Characters in a file; files in one scope."""


def clean_path(path: str) -> str:
    parts = [part.strip() for part in re.split(r"[/\\]", path) if part.strip() not in ("", ".")]
    if not parts or ".." in parts or path.lstrip().startswith(("/", "\\", "~")) or ":" in parts[0]:
        raise ToolError("A path stays inside your folder, like notes/plan.md.")
    if len(clean := "/".join(parts)) > 200 or not clean.isprintable():
        raise ToolError("A path has up to 200 printable characters.")
    return clean


def named(files: Sequence[Holding], path: str, scope: str | None = None) -> Holding | None:
    """A conversation's own file comes before the owner's of the same name."""
    fitting = [each for each in files if each.name.lower() == path.lower() and scope in (None, each.scope)]
    return min(fitting, key=lambda each: each.scope == scopes.AGENT_WIDE, default=None)


def check_room(files: Sequence[Holding], path: str, scope: str, size: int) -> None:
    if size > LARGEST:
        raise ToolError(f"A file has up to {LARGEST:,} characters.")
    if not named(files, path, scope) and sum(each.scope == scope for each in files) >= MOST_FILES:
        raise ToolError(f"There are {MOST_FILES} files here, which is the most. Delete one first.")


def put(tx: Tx, agent: int, scope: str, path: str, text: str, person: int) -> None:
    if old := named(holdings.of_agent(tx, agent, [scope], "file"), path):
        holdings.drop(tx, old)
    holdings.add(tx, agent, scope, "file", path, text, person)


async def _files(use: Use) -> list[Holding]:
    return await use.read(lambda tx: holdings.of_agent(tx, use.run.agent.id, held_in(use.run), "file"))


async def _found(use: Use) -> Holding:
    files, path = await _files(use), clean_path(use.arguments["path"])
    if file := named(files, path):
        return file
    raise ToolError(f"There is no file {path}. {suggest(path, [each.name for each in files][:50])}")


async def _list(use: Use) -> str:
    lines = (
        f"{each.name} ({counted(each.size, 'character')}{', for everyone' * (each.scope == scopes.AGENT_WIDE)})"
        for each in await _files(use)
    )
    return "\n".join(sorted(lines)) or "Your folder is empty."


async def _read(use: Use) -> str:
    return part_of(await use.read(partial(holdings.body, holding=await _found(use))), use.arguments.get("start", 0))


async def _weigh_writing(tool: Tool, use: Use) -> Tool:
    path = clean_path(use.arguments["path"])
    if scope_meant(use) == scopes.AGENT_WIDE and named(await _files(use), path, scopes.AGENT_WIDE):
        require_keeper(use)
        return replace(tool, warning=f"This changes {path}, which is there for everyone.")
    return await if_for_everyone(tool, use)


async def _write(use: Use) -> str:
    agent, scope, added = use.run.agent.id, scope_meant(use), use.arguments["content"]
    path, seen_in = clean_path(use.arguments["path"]), (scope, scopes.AGENT_WIDE)

    def continued(tx: Tx) -> Holding | None:
        return named(holdings.of_agent(tx, agent, seen_in, "file"), path) if use.arguments.get("append") else None

    def write(tx: Tx) -> None:
        # Read in the unit that writes, since another sub-agent may be appending too.
        text = holdings.body(tx, old) + added if (old := continued(tx)) else added
        put(tx, agent, scope, path, text, use.run.person.id)

    old = await use.read(continued)
    check_room(await _files(use), path, scope, len(added) + (old.size if old else 0))
    use.run.journal.also(write)
    return f"Saved {path}."


async def _weigh_deleting(tool: Tool, use: Use) -> Tool:
    if (await _found(use)).scope == scopes.AGENT_WIDE:
        raise ToolError("That file is there for everyone, so only your owner can remove it.")
    return tool


async def _delete(use: Use) -> str:
    use.run.journal.also(partial(holdings.drop, holding=await _found(use)))
    return "Deleted."


_FLAG = {"type": "boolean"}
_WRITING = takes(
    path=TEXT, content={"type": "string"}, append=_FLAG, for_everyone=_FLAG, optional=("append", "for_everyone")
)
_READING = takes(path=TEXT, start={"type": "integer", "minimum": 0}, optional=("start",))
FOLDER_TOOLS = [
    replace(tool, group=FILES, public=False, private=not tool.writes, keeps_notes=True, in_store=True)
    for tool in (
        Tool("list_files", "List the files in your folder.", takes(), _list),
        Tool("read_file", "Read a file in your folder.", _READING, _read),
        Tool(
            "write_file",
            "Save a text file in your folder, for this person or chat.",
            _WRITING,
            _write,
            writes=True,
            weighed=_weigh_writing,
        ),
        Tool(
            "delete_file",
            "Delete a file that you saved.",
            takes(path=TEXT),
            _delete,
            writes=True,
            weighed=_weigh_deleting,
        ),
    )
]
