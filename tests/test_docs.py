"""The examples in the manual and in config/ really load."""

import re
import shutil
from pathlib import Path

import pytest

from chatagents.admin import definitions
from chatagents.admin.commands import BY_NAME
from chatagents.domain import triggers
from chatagents.domain.agent import Definition, KnowledgeAccess, TableGrant
from chatagents.domain.tool_names import BUILTIN_TOOLS
from chatagents.domain.workflow import SHAPES
from chatagents.settings.connections import Action, Folder, Knowledge, Mailbox, McpServer, Table
from chatagents.settings.load import load
from chatagents.settings.schema import Limits, Provider, Settings, Voice

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
EXAMPLE = (PROJECT / "config" / "chatagents.example.yaml").read_text()


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def setup_from(text, folder):
    (folder / ".env").write_text("".join(f"{name}=value\n" for name in re.findall(r"\b[A-Z_]{6,}\b", text)))
    (folder / "chatagents.yaml").write_text(text)
    return load(folder / "chatagents.yaml")


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text.partition(":")[0])
def test_documented_settings_load(tmp_path, text):
    assert setup_from(text, tmp_path).settings.model_fields_set >= set(re.findall(r"(?m)^(\w+):", text))


def test_documented_and_starter_agents_load_with_the_example_settings(tmp_path):
    setup = setup_from(EXAMPLE, tmp_path)
    folder = shutil.copytree(PROJECT / "config" / "agents", tmp_path / "agents")
    for number, text in enumerate(blocks("markdown")):
        (folder / f"example{number}.md").write_text(text)
    assert len(definitions.check_files(setup)[1]) == 5 + len(blocks("markdown"))


def test_every_key_and_command_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    sections = Settings, Limits, Provider, Action, Voice, McpServer, Table, Folder, Knowledge, Mailbox
    sections += triggers.Schedule, triggers.Heartbeat, triggers.Email, triggers.Automation, triggers.Outputs
    keys = [
        field.alias or key
        for section in (*sections, Definition, KnowledgeAccess, TableGrant)
        for key, field in section.model_fields.items()
    ]
    keys += [*BUILTIN_TOOLS, *(f"`{kind}`" for kind in SHAPES)]
    assert [name for name in (*keys, *(f"/{command}" for command in BY_NAME)) if name not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
