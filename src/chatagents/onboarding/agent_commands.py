"""`chatagents agents`: checks, exports and imports agent files from a shell."""

import shutil
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from chatagents.admin import agent_files
from chatagents.admin.definitions import check_files
from chatagents.domain.adapter import SetupError
from chatagents.domain.text import counted, suggest
from chatagents.settings.load import Setup


def run(setup: Setup, arguments: Namespace) -> None:
    try:
        if arguments.verb == "import":
            _import(setup, arguments.files)
        elif arguments.verb == "export":
            _export(setup, arguments.folder, arguments.slugs)
        else:
            print(f"{counted(len(check_files(setup)[1]) - 1, 'agent')} besides the Orchestrator, all valid.")
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}. Check the path and its rights.") from None


def _export(setup: Setup, folder: Path, slugs: list[str]) -> None:
    agents = {agent.slug: agent for agent in check_files(setup)[1]}
    for slug in set(slugs) - agents.keys():
        raise SetupError(f"There is no agent `{slug}`. {suggest(slug, agents)}")
    folder.mkdir(parents=True, exist_ok=True)
    for slug in slugs or agents:
        (path := folder / f"{slug}.md").write_text(agent_files.written(agents[slug]), encoding="utf-8")
        print(path)


def _import(setup: Setup, files: list[Path]) -> None:
    """The files join the others only if all of them together are valid."""
    folder, named = setup.settings.agents_dir, {f"{agent_files.read_file(file).slug}.md": file for file in files}
    for path in agent_files.paths_in(folder):
        if (file := named.get(f"{agent_files.slug_of(path)}.md")) and not path.samefile(file):
            raise SetupError(f"{path} is that agent's file already. Edit it, or remove it first.")
    with TemporaryDirectory() as trial:
        for name, path in ({path.name: path for path in agent_files.paths_in(folder)} | named).items():
            shutil.copyfile(path, Path(trial, name))
        try:
            check_files(setup.with_settings(agents_dir=Path(trial)))
        except SetupError as error:
            raise SetupError(str(error).replace(str(Path(trial, "_"))[:-1], "")) from None
        folder.mkdir(parents=True, exist_ok=True)
        for name in named:
            print(shutil.copyfile(Path(trial, name), folder / name))
    print("They take effect at the next start. To a running service, send the file in chat.")
