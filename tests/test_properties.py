"""Seeded property tests of the parts that take arbitrary text or many combinations."""

import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from chatagents.adapters.slack import render as slack_render
from chatagents.adapters.telegram import render as telegram_render
from chatagents.domain.address import Address, Spot
from chatagents.domain.agent import Agent
from chatagents.domain.content import LONGEST_FOOTER, Answer, Button, Card
from chatagents.domain.files import StoredFile
from chatagents.domain.people import Person
from chatagents.domain.secrets import Secrets
from chatagents.domain.steps import Assignment, Call, Enclosure, Input, PastRun, Reply, Result, Usage
from chatagents.orchestrator import cards, routing
from chatagents.orchestrator.roster import Roster
from chatagents.runtime.models.interface import Heard
from chatagents.runtime.models.reasoning import visible
from chatagents.runtime.transcript import fitted, size
from chatagents.settings.rules import Rules
from chatagents.settings.schema import Settings
from chatagents.store.routes import Route
from tests.wire import slack, telegram

FRAGMENTS = [
    *(
        "**",
        "*",
        "`",
        "```",
        "\n```py\n",
        "~~",
        "~",
        "||",
        "\n",
        "\n\n",
        "\n- ",
        "\n> ",
        "\n# ",
        "| a | b |\n|-|-|\n",
        " ",
    ),
    *(
        "<",
        ">",
        "<b>",
        "<br>",
        "&",
        "[",
        "](",
        ")",
        "![",
        "\\",
        "!channel",
        "<!here>",
        "<@U1>",
        "@everyone",
        "@someone",
    ),
    *("https://a.example/x", "tg://user?id=1", "word", "😀", "字", "é", "**b** " * 120, "😀" * 2500, "long " * 2500),
]
markdown = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=25).map("".join).map(str.strip).filter(bool)


@given(markdown)
def test_telegram_accepts_any_answer_and_nobody_is_pinged(text):
    server, parts = telegram.Telegram(), telegram_render.draw(Answer("Agent", text))
    for part in parts:
        server._answer("sendMessage", part | {"chat_id": 1})
    assert parts and server.pings == []


@given(markdown)
def test_slack_accepts_any_answer_and_nobody_is_pinged(text):
    parts = slack_render.draw(Answer("A<!here>*", text))
    for part in parts:
        slack.check_blocks(part.blocks)
        assert not slack.PING.search(part.markdown + part.text) and not slack.ADDRESS.search(part.text)
    assert sum(part.markdown.count("😀") for part in parts) == text.count("😀")
    assert not slack.ADDRESS.search(slack_render.without_links(text))


@given(markdown, markdown, markdown)
def test_a_card_keeps_every_character_and_its_shape_when_closed(text, code, outcome):
    card = Card(text, "Title", (("Name", "value"),), code, "F" * LONGEST_FOOTER, (Button("Yes", "id"),))
    closed, expected = cards.closed(card, outcome), "".join(f"Title{text}Name:value{code}{card.footer}".split())
    parts, rewritten = telegram_render.draw(card), telegram_render.draw(closed)
    for part in [*parts, *rewritten]:
        telegram.check_message(part)
    assert "".join("".join(part["text"] for part in parts).split()) == expected and rewritten[:-1] == parts[:-1]
    pages = [slack.check_blocks(part.blocks)[0] for part in slack_render.draw(card)]
    assert "".join("".join(pages).split()) == expected and len(slack_render.draw(closed)) == len(pages)


words = st.sampled_from(["a < b", "<i>", " ", "\n", "said", "`x`"])
thought = st.tuples(
    st.sampled_from(["think", "Thinking", "reasoning"]), st.sampled_from(["SECRET", "`SECRET", "```\nSECRET"])
)


@given(st.lists(words | thought, max_size=8))
def test_reasoning_never_shows_at_any_point_of_a_stream(pieces):
    text = "".join(piece if isinstance(piece, str) else "<{0}>{1}</{0}>".format(*piece) for piece in pieces)
    for end in range(len(text) + 1):
        assert not re.search("S|</|<[tTr]", visible(text[:end], unfinished=True))
    assert visible(text) == "".join(piece for piece in pieces if isinstance(piece, str)).strip()


def test_a_tag_quoted_as_code_is_kept_and_an_unopened_one_hides_what_came_before():
    assert visible("Use `<think>` here") == "Use `<think>` here"
    assert visible("The tag <think> opens it.") == "The tag <think> opens it."
    assert visible('Sure.\n<tool_call>{"name": "refund"') == "Sure."
    assert visible("musing</think>Answer") == "Answer"


@st.composite
def steps(draw):
    ids, sizes = itertools.count(), st.sampled_from([1, 300, 20_000])
    made = [Input(text="q" * draw(st.sampled_from([1, 300])))]
    made += [Enclosure((StoredFile(1, "a.txt"),))] * draw(st.booleans())
    for _ in range(draw(st.integers(0, 3))):
        calls = tuple(Call(f"c{next(ids)}", "tool", "{}") for _ in range(draw(st.integers(1, 3))))
        made.append(Reply("p/m", Usage(), 0, calls))
        made += [Result(call.id, text="字" * draw(sizes)) for call in calls if draw(st.booleans())]
    return made


@given(st.lists(steps(), max_size=8), steps(), st.integers(2500, 20_000))
def test_a_history_always_fits_and_keeps_the_request_and_every_calls_result(past, own, room):
    lines = fitted(
        [PastRun(n, n, "stopped", 1, each) for n, each in enumerate(past)], own, room, {1: "é" * 50_000}
    ).lines
    assert size(lines) <= room and isinstance(lines[0], Heard)
    assert [line for line in lines if isinstance(line, Heard)][-1].text.startswith(own[0].text)
    assert all(len(line.calls) == len(line.results) for line in lines if not isinstance(line, Heard))


PEOPLE, CHATS = ["telegram:1", "telegram:2"], ["telegram:-1", "telegram:-2"]
definitions = st.fixed_dictionaries(
    {"status": st.sampled_from(["active"] * 4 + ["draft", "inactive", "archived"])},
    optional={
        "owner": st.sampled_from(PEOPLE),
        "team": st.sampled_from(["red", "blue"]),
        "channels": st.dictionaries(st.sampled_from(CHATS), st.sampled_from(["passive", "mention", "always"])),
    },
)
slugs = st.sampled_from(["a0", "a1", "a2", "orchestrator", None])


@given(
    st.lists(definitions, max_size=5), st.sampled_from([*CHATS, PEOPLE[0]]), st.booleans(), slugs, slugs, st.booleans()
)
def test_routing_never_breaks_the_three_rules(fields, chat, addressed, sticky, replied_to, chosen):
    everyone = [Agent(id=n, slug=f"a{n}", version=1, briefing="b", **each) for n, each in enumerate(fields)]
    roster = Roster(
        Rules(Settings()), [*everyone, Agent(id=9, slug="orchestrator", version=1, briefing="b")], {}, Secrets()
    )
    admin = Person(1, "Admin", (PEOPLE[0],), "admin", "admin", frozenset({"red"}))
    request = Assignment(Spot(Address("telegram", "bot", chat[9:], direct=chat in PEOPLE)), "message", "", addressed)
    chat_is_bound = any(chat in agent.channels and agent.status != "archived" for agent in everyone)

    choice = routing.choose(roster, admin, request, sticky and Route(sticky, "", chosen, "", 0), replied_to)
    assert choice or chat_is_bound
    reached = [choice.agent] if choice and not choice.assignment.muted else []
    if choice and choice.assignment.routing:
        reached += routing.candidates(roster, admin, choice.assignment)
    for agent in reached:
        assert agent.status == "active"
        assert agent.team == "red" if agent.team else agent.owner in (None, PEOPLE[0])
        assert agent.channels.get(chat) in ("mention", "always") if chat_is_bound else not agent.channels
