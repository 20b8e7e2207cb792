"""Skills: folders with a SKILL.md, in the Agent Skills format."""

import re
from dataclasses import dataclass
from pathlib import Path

from chatagents.domain.adapter import SetupError
from chatagents.domain.fields import SLUG, plain_key
from chatagents.settings.document import Document, read_text

LONGEST_DESCRIPTION, LONGEST_BODY, LONGEST_FRONT_MATTER = 1024, 48_000, 10_000
MOST_FILES = 200
_FRONT_MATTER = re.compile(r"(\s*)-{3,}[ \t]*\n(.*?)\n-{3,}[ \t]*(?:\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str = ""
    body: str = ""
    folder: Path | None = None
    files: tuple[str, ...] = ()
    problem: str = ""
    """Why it cannot be used."""


def read_folder(folder: Path) -> dict[str, Skill]:
    """A skill that cannot be read is kept with its problem, so that it spoils no other."""
    skills = {}
    for file in sorted(each for each in folder.glob("*/*") if each.name.lower() == "skill.md"):
        name = "-".join(file.parent.name.lower().split())
        try:
            skill = parse(file, read_text(file), name)
            bundled = (
                each.relative_to(file.parent) for each in file.parent.rglob("*") if each.is_file() and each != file
            )
            files = sorted(each.as_posix() for each in bundled if not any(part.startswith(".") for part in each.parts))
            skill = Skill(skill.name, skill.description, skill.body, file.parent, tuple(files[:MOST_FILES]))
        except SetupError as error:
            skill = Skill(name, problem=str(error))
        skills[skill.name] = skill
    return skills


def parse(path: Path, text: str, name: str = "") -> Skill:
    """`name` is the folder's, if there is one."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if not (found := _FRONT_MATTER.match(text)) or len(found[2]) > LONGEST_FRONT_MATTER:
        raise SetupError(f"{path}:1: a skill starts with its name and description, between two lines of ---. Add them.")
    document = Document(path, found[2], first_line=found[1].count("\n") + 2)
    values = {plain_key(key): " ".join(str(value or "").split()) for key, value in document.values.items()}
    name, body = name or values.get("name", "").lower().replace(" ", "-"), text[found.end() :].strip()
    if not re.fullmatch(SLUG, name):
        raise document.problem(("name",), "use up to 48 letters a-z, digits and -.")
    if not 0 < len(values.get("description", "")) <= LONGEST_DESCRIPTION:
        raise document.problem(
            ("description",), f"say when to use the skill, in up to {LONGEST_DESCRIPTION} characters."
        )
    if not 0 < len(body) <= LONGEST_BODY:
        raise SetupError(
            f"{path}: the instructions must have 1 to {LONGEST_BODY:,} characters. Move detail to other files."
        )
    return Skill(name, values["description"], body)
