import asyncio
import shutil
import sys
import zipfile
from pathlib import Path

from tests.wire.chat import until
from tests.wire.model import KEY, calls

PROJECT = Path(__file__).parent.parent


async def test_with_no_tokens_it_opens_the_terminal_chat_with_the_starters(office):
    office.model.script(
        calls("route_to", agent="writer"), calls("ask_user", question="To whom?", choices=["Client", "Team"])
    )
    model = {"OPENAI_BASE_URL": f"{office.url}/v1", "OPENAI_API_KEY": KEY}
    status, output = await office.run(typed="/agents\nWrite a note\n2\n", **model)
    assert status == 0 and all(text in output for text in ("Engineer", "Planner", "[2] Team", "Writer\nRe: Team"))


async def test_with_nothing_set_up_each_command_says_what_is_missing(office):
    status, output = await office.run(typed="hello\n")
    assert status == 0 and "OPENAI_API_KEY" in output
    status, output = await office.run("serve")
    assert status == 1 and "TELEGRAM_BOT_TOKEN" in output
    (office.folder / "own.yaml").write_text("\nadmin: x")
    assert await office.run("chat", "--config", "own.yaml") == (
        1,
        "own.yaml:2: admin: this key is unknown. Did you mean `admins`?\n",
    )


async def test_the_terminal_leaves_a_platforms_unfinished_work_alone(office):
    office.agent("helper")
    await office.launch()
    office.model.script(calls("x", asyncio.Event()))
    await office.alice.say("hello")
    await until(lambda: office.model.requests)
    status, output = await office.run("chat")
    assert status == 1 and "Another chatagents" in output
    await office.stop()
    assert await office.run("chat") == (0, "")
    await office.launch()
    await office.alice.sees("Re: hello")


async def test_a_platform_is_imported_only_when_it_is_used(office):
    office.platforms = ()
    office.write_settings()
    _, output = await office.run(typed="hello\n", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "rich.markdown" in imported and not imported & {
        "telegram",
        "slack_bolt",
        "psycopg",
        "genai_prices",
        "faster_whisper",
        "PIL",
    }


async def test_the_built_wheel_works_outside_the_checkout(office, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(PROJECT / "src", source / "src")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    build = await asyncio.create_subprocess_exec(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
    assert await build.wait() == 0
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        wheel.extractall(tmp_path / "installed")
    status, output = await office.run(typed="/agents\n", PYTHONPATH=str(tmp_path / "installed"))
    assert status == 0 and "Planner" in output
