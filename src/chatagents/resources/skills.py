"""`use_skill`: the prompt carries each skill's description, and this loads the rest."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from chatagents.domain.adapter import SetupError
from chatagents.domain.text import suggest
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, Use, part_of, takes
from chatagents.settings.document import read_text
from chatagents.settings.rules import Rules
from chatagents.settings.skills import Skill


def listed(skills: Sequence[Skill]) -> str:
    lines = [f"- {skill.name}: {skill.description}" for skill in skills]
    return "\n".join(["Your skills. When one fits the request, load it with use_skill first:", *lines]) if lines else ""


def skill_tool(rules: Callable[[], Rules]) -> Tool:
    async def use_skill(use: Use) -> str:
        (skill,) = rules().skills_of([use.arguments["name"]])
        if (file := use.arguments.get("file", "").removeprefix("./")).lower() in ("", "skill.md"):
            files = f"\n\nIts files, which you can read with `file` and cannot run: {', '.join(skill.files)}"
            return skill.body + files * bool(skill.files)
        if not skill.folder or file not in skill.files:
            raise ToolError(f"The skill has no file {file}. {suggest(file, skill.files)}")
        return part_of(await asyncio.to_thread(_read, skill.folder, file), use.arguments.get("start", 0))

    def shaped(tool: Tool, run: Run, stage: Stage) -> Tool | None:
        names = [skill.name for skill in rules().skills_of(stage.current(run.agent).skills)]
        start = {"type": "integer", "minimum": 0}
        schema = takes(
            name={"type": "string", "enum": names}, file={"type": "string"}, start=start, optional=("file", "start")
        )
        return replace(tool, schema=schema) if names else None

    description = "Load a skill's instructions, or one of its files."
    return Tool(
        "use_skill", description, takes(name=TEXT), use_skill, implied_by=lambda agent: agent.skills, shaped=shaped
    )


def _read(folder: Path, file: str) -> str:
    if not (path := (folder / file).resolve()).is_relative_to(folder.resolve()):
        raise ToolError("That file is a link to a place outside the skill.")
    try:
        return read_text(path)
    except SetupError:
        raise ToolError("That file is not UTF-8 text of up to 1 MB, so it cannot be read.") from None
