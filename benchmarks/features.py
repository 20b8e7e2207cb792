"""Times each feature through Telegram and Slack: python -m benchmarks.features [--agents N] [--whisper FOLDER]

The real program runs against the tests' loopback servers, whose model answers at once.
"""

import argparse
import asyncio
import contextlib
import io
import re
import sqlite3
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from aiohttp import web
from PIL import Image

from tests.office import Office, free_port
from tests.test_mcp import TRACKER
from tests.wire.model import calls, says

ROUNDS = 15
PARAGRAPH = "Some **bold** words, `code` and a [link](https://a.example/b) in a line of text.\n\n"
NOTE = "voice.ogg", (Path(__file__).parent.parent / "tests/clips/invoice.ogg").read_bytes()


async def timed(person, act, last_words):
    """Milliseconds until a new message holds `last_words`."""
    seen, began = len(person.server.shown), time.perf_counter()
    await act()
    while True:
        await asyncio.sleep(0.0005)
        if any(last_words in shown.text and not shown.unfinished for shown in person.server.shown[seen:]):
            return 1000 * (time.perf_counter() - began)


async def call_webhook(office, person):
    url = re.search(r"http\S+/hooks/\w+", "\n".join(person.texts))[0]
    async with office.http.post(url, json={"disk": "full"}) as response:
        response.raise_for_status()


class Site:
    def routes(self):
        async def page(http):
            return web.Response(
                text="<p>Some <b>bold</b> words in a line of text.</p>" * 2000, content_type="text/html"
            )

        return [web.get("/page", page)]


async def equip(office):
    """An agent with every resource, and a webhook on each platform."""
    with contextlib.closing(sqlite3.connect(path := office.folder / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, region TEXT)")
        shop.executemany("INSERT INTO orders VALUES (?, ?)", ((number, number % 7) for number in range(10_000)))
    (office.folder / "handbook").mkdir()
    (office.folder / "handbook" / "leave.md").write_text("The leave policy has many words.\n\n" * 2000)
    office.page = f"{await office.serve(Site())}/page"
    office.settings["knowledge"]["folders"] = ["handbook"]
    office.settings |= {
        "tables": {"orders": {"database": f"sqlite:///{path}"}},
        "mcp": {"tracker": {"command": TRACKER}},
        "web": {"allow": ["127.0.0.1"]},
        "http": {"listen": f"127.0.0.1:{free_port()}"},
    }
    office.agent("worker", tools=["remember", "search_knowledge", "tracker", "fetch_url"], tables=["orders"])
    loop = {
        "type": "loop",
        "over": "orders",
        "steps": [{"type": "tool", "tool": "refund", "args": {"order": "{{ item }}"}}],
    }
    steps = [{"type": "split", "separator": ",", "output": "orders"}, loop, {"type": "format", "template": "Done."}]
    office.agent("flow", tools={"refund": "allow"}, steps=steps)
    for person in (office.alice, office.carol):
        office.agent(person.name.lower(), owner=person.handle, webhook=True)


def features(office, person, has_whisper):
    """Each is a name, what the model does, what the person does, and the words that end it."""
    Image.effect_noise((4000, 3000), 30).save(photo := io.BytesIO(), "JPEG")

    def say(text):
        return lambda: person.say(text)

    def attach(file):
        return lambda: person.attach(file, text="/ask agent0 look")

    yield "command", [], say("/help"), "commands"
    yield "answer", [], say("/ask agent0 hi"), "Done."
    yield "routed answer", [calls("route_to", agent="agent0")], say("hi"), "Done."
    yield "tool call", [calls("look_up", order="A")], say("/ask agent0 hi"), "Done."
    yield "delegation", [calls("delegate", agent="agent1", task="x"), says("x")], say("/ask agent0 hi"), "Done."
    yield "approval card", [calls("refund", order="A")], say("/ask agent0 hi"), "wants to run"
    yield "remember", [calls("remember", text="Tea")], say("/ask worker hi"), "Done."
    yield "knowledge search", [calls("search_knowledge", query="leave policy")], say("/ask worker hi"), "Done."
    totals = calls("query_table", table="orders", group_by=["region"], aggregates=[{"function": "count"}])
    yield "totals of 10,000 rows", [totals], say("/ask worker hi"), "Done."
    yield "MCP call", [calls("tracker_findissue", words="x")], say("/ask worker hi"), "Done."
    yield "page of 100 KB", [calls("fetch_url", url=office.page)], say(f"/ask worker {office.page}"), "Done."
    for size in (1, 100, 1000):
        yield f"workflow loop of {size}", [], say(f"/run flow {','.join('A' * size)}"), "Done."
    yield "adding a schedule", [], say("/schedule add agent0 monthly Report"), "is added"
    yield "webhook to post", [], lambda: call_webhook(office, person), "Done."
    for size in (10, 100):
        text = PARAGRAPH * (1000 * size // len(PARAGRAPH))
        yield f"answer of {size} KB", [says(text + "Done.")], say("/ask agent0 hi"), "Done."
        yield f"document of {2 * size} KB", [], attach(("a.md", 2 * text.encode())), "Done."
    yield "photo of 12 megapixels", [], attach(("photo.jpg", photo.getvalue())), "Done."
    if has_whisper:
        yield "voice note of 3 s", [], attach(NOTE), "Done."


async def measure(arguments, office):
    office.model.otherwise = lambda request: says("Done.")
    office.settings["limits"] |= {"day_usd": 1e6, "month_usd": 1e6}
    office.settings["voice"] = {"model": arguments.whisper}
    office.agent("agent0", tools=["look_up", "refund", "delegate"])
    for number in range(1, arguments.agents):
        office.agent(f"agent{number}", description=f"Topic {number}", reports_to="agent0" if number == 1 else None)
    await equip(office)
    await office.launch("telegram", "slack")
    for person in (office.alice, office.carol):
        await person.asks(f"/webhook {person.name}", "curl")
        platform = person.handle.partition(":")[0]
        for name, moves, act, last_words in features(office, person, arguments.whisper):
            times = []
            for _ in range(ROUNDS):
                await timed(person, lambda person=person: person.say("/new"), "new conversation")
                office.model.script(*moves)
                times.append(await timed(person, act, last_words))
            print(f"{platform:9}{name:24}{statistics.median(times):7.1f} ms", flush=True)
    if arguments.whisper:
        for number in range(10):
            await office.slack.person(f"U{number}", "Speaker").attach(NOTE, text="/ask agent0")
        times = []
        while sum("🎤" in shown.text for shown in office.slack.shown) < ROUNDS + 10:
            times.append(await timed(office.bob, lambda: office.bob.say("/ask agent0 hi"), "Done."))
            await asyncio.sleep(0.05)
        print(f"{len(times)} beside ten notes: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms")


async def in_an_office(measure):
    with tempfile.TemporaryDirectory() as folder:
        office = Office(Path(folder))
        await office.serve_wires()
        try:
            await measure(office)
        finally:
            await office.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=20)
    parser.add_argument("--whisper", help="a faster-whisper model folder")
    asyncio.run(in_an_office(partial(measure, parser.parse_args())))
