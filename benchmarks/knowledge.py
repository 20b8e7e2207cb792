"""Times search, and measures its recall: python -m benchmarks.knowledge SETTINGS FAQ FOLDER...

The questions are the headings in FAQ, a folder of reStructuredText. Each answer is stored without its heading, among
the files in the other folders. Every second question is left out: the merge was tuned on those.
The library is that of SETTINGS, and is filled only once.
"""

import argparse
import asyncio
import random
import re
import statistics
import time
from collections import Counter
from pathlib import Path

import aiohttp

from chatagents.domain.clock import Clock
from chatagents.resources.knowledge.library import Library
from chatagents.resources.knowledge.passages import passages_of
from chatagents.resources.knowledge.tools import RESULTS
from chatagents.runtime.alerts import Alerts
from chatagents.settings.load import load
from chatagents.settings.rules import KINDS, Rules
from chatagents.store import entries, knowledge
from chatagents.store.database import open_database
from chatagents.store.knowledge import Document, Shelf

SHELF = Shelf(("company",))


def questions_in(folder):
    for file in sorted(folder.glob("*.txt")):
        _, *parts = re.split(r"(?m)^(.+)\n[-=]{4,}\n", file.read_text())
        yield from ((head, body) for head, body in zip(parts[::2], parts[1::2], strict=True) if head.endswith("?"))


def corpus(arguments):
    """Titles, sources and texts, up to the number of passages that was asked for."""
    answers = [("Answer", f"answer {number}", body) for number, (_, body) in enumerate(questions_in(arguments.faq))]
    files = (file for folder in arguments.folders for file in sorted(folder.rglob("*.txt")))
    others = [
        (file.name.partition(".")[0], str(file), file.read_text())
        for file in files
        if file.parent != arguments.faq and "translations" not in file.parts
    ]
    room = arguments.passages
    for title, source, text in answers + others:
        if room > 0:
            room -= len(list(passages_of(title, text)))
            yield title, source, text


def question_sets(arguments):
    """Each question comes with a test of whether a passage answers it."""
    asked = [
        (question, lambda found, source=f"answer {number}": found.source == source)
        for number, (question, _) in enumerate(questions_in(arguments.faq))
    ]
    uses = Counter(name for *_, text in corpus(arguments) for name in re.findall(r"\b[A-Z]{3,}_[A-Z0-9_]{3,}\b", text))
    rare = random.Random(2).sample(sorted(name for name, count in uses.items() if count <= 2), 100)
    return {
        "questions": asked[1::2],
        "rare names": [(name, lambda found, name=name: name in found.body) for name in rare],
    }


async def measure(library, database, questions):
    async def passages(ranking):
        best = (await ranking)[:RESULTS]
        return await database.read(lambda tx: knowledge.passages_on(tx, SHELF, best))

    methods = {
        "words": lambda question: passages(library.by_words(SHELF, question)),
        "meaning": lambda question: passages(library.by_meaning(SHELF, question)),
        "both": lambda question: library.search(SHELF, question, RESULTS),
    }
    for name, search in methods.items():
        times, first, among = [], 0, 0
        for question, is_right in questions:
            began = time.perf_counter()
            found = await search(question)
            times.append(1000 * (time.perf_counter() - began))
            first += any(map(is_right, found[:1]))
            among += any(map(is_right, found))
        print(
            f"{name:8} first {first / len(questions):.0%}, among {RESULTS} {among / len(questions):.0%}; "
            f"median {statistics.median(times):.1f} ms, 95th percentile {statistics.quantiles(times, n=20)[-1]:.1f} ms"
        )


async def main(arguments, setup):
    database = await open_database(setup.settings.database, setup.settings.data_dir, Clock())
    rules = Rules(setup.settings, await database.read(lambda tx: entries.of_kinds(tx, KINDS)), setup.vault.open, {})
    async with aiohttp.ClientSession() as session:
        library, began = Library(lambda: rules, database, session, Alerts([], print)), time.perf_counter()
        if not await database.read(lambda tx: knowledge.ids_on(tx, SHELF)):
            for title, source, text in corpus(arguments):
                await library.put_long(Document(title, source, "company", ""), text)
        print(f"stored in {time.perf_counter() - began:.0f} s", flush=True)
        embedding, waiting = asyncio.create_task(library.keep_embedding()), True
        while waiting:
            await asyncio.sleep(1)
            waiting = await database.read(lambda tx: knowledge.without_vector(tx, 1))
        count = await database.read(knowledge.last_with_vector)
        print(f"{count} passages embedded in {time.perf_counter() - began:.0f} s")
        began = time.perf_counter()
        await library.search(SHELF, "the first search loads the model and the vectors", RESULTS)
        print(f"the first search took {time.perf_counter() - began:.1f} s")
        for kind, questions in question_sets(arguments).items():
            print(len(questions), kind)
            await measure(library, database, questions)
        embedding.cancel()
    await database.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("faq", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--passages", type=int, default=50_000)
    given = parser.parse_args()
    asyncio.run(main(given, load(given.settings)))
