"""Memory, folders, skills and work between agents."""

import asyncio

import pytest
from aiohttp import web

from tests.office import GROUP
from tests.wire.chat import until
from tests.wire.model import calls, calls_all, fails, says


async def prompt_for(office, person, text="hi"):
    await person.asks(f"/ask aide {text}", f"Re: .*{text}")
    return office.model.requests[-1].system


async def test_a_memory_is_recalled_later_and_only_where_it_was_saved(team, database_url):
    office, member, room = team.office, team.member, team.member.within(team.room)
    office.settings["database"] = database_url
    office.agent("aide", tools=["remember"])
    await team.start()
    await office.result_of(member, calls("remember", text="Allergic to nuts"))
    await office.result_of(room, calls("remember", text="Stand-up is at nine"), "/ask aide go")
    office.model.script(calls("remember", text="We are closed on Fridays", for_everyone=True))
    card = await member.asks("tell everyone", "Everyone who uses this agent")
    assert "Fridays" not in await prompt_for(office, team.other)
    await member.picks(card, "Approve", "Remembered")
    await member.asks("/new", "new conversation")
    await office.start()
    for person, expected in (
        (member, "nuts Fridays"),
        (team.other, "Fridays"),
        (room, "nine Fridays"),
        (team.other.within(team.room), "nine Fridays"),
    ):
        prompt = await prompt_for(office, person)
        assert [word for word in ("nuts", "nine", "Fridays") if word in prompt] == expected.split()
    assert "no memory" in await office.result_of(team.other, calls("forget", memory=1))
    office.model.script(calls("forget", memory=3))
    await team.admin.asks("forget that", "forget this for everyone")
    assert await office.result_of(member, calls("forget", memory=1)) == "Forgotten."
    assert "nuts" not in await prompt_for(office, member)


async def test_memory_is_listed_added_edited_pinned_and_deleted_by_whoever_it_belongs_to(office):
    office.agent("aide")
    await office.start()
    alice = office.alice
    await alice.picks(await alice.asks("/memory add aide “I take tea”", "will remember"), "Pin it", "pinned")
    await alice.asks("/memory edit 1 I take coffee", "changed")
    for number in range(12):
        await alice.asks(f"/memory add aide Fact{number} {'filler ' * 130}", "will remember")
    await alice.asks("/memory add aide The locker code is in the drawer", "will remember")
    prompt = await prompt_for(office, alice, "fact0")
    assert "I take coffee" in prompt and "Fact0" in prompt and "drawer" in prompt and len(prompt) < 5000
    for person in (office.bob, office.admin):
        await person.asks("/memory", "Nothing is remembered")
        await person.asks("/memory delete 1", "no memory with that number")
    await alice.within(GROUP).say("/memory add aide Lunch is at noon")
    await alice.sees("in that chat")
    await office.bob.within(GROUP).say("/memory")
    shown = await office.bob.picks(await office.bob.sees("Lunch is at noon"), "#15", "Lunch")
    await office.alice.asks("/memory show 15", "no memory with that number")
    await office.bob.picks(shown, "Delete", "Forgotten")
    await alice.asks("/memory delete 1", "Forgotten")
    assert "coffee" not in await prompt_for(office, alice)


async def test_what_a_personal_agent_holds_stays_its_owners_when_it_is_opened_up(office):
    office.agent("aide", owner=office.alice.handle)
    await office.start()
    await office.alice.applies("/memory add aide for everyone My salary is low")
    await office.admin.asks("/memory aide", "Nothing is remembered")
    await office.admin.applies("/agent set aide visibility everyone")
    assert "salary" not in await prompt_for(office, office.admin) and "salary" in await prompt_for(office, office.alice)


async def test_a_folder_has_the_owners_files_everywhere_and_a_conversations_only_there(team):
    office, member = team.office, team.member
    office.agent("aide", tools=["files"], history=0)
    office.agent("other", tools=["files"])
    await team.start()
    await team.admin.attach(("Prices.csv", b"tea,3"), text="/files add aide")
    await team.admin.picks(await team.admin.sees("Everyone who uses it"), "Apply", "in the folder")
    await member.asks("/files add aide", "Only the owner")
    for person in (member, team.other):
        await person.asks("/ask aide", "go to Aide")
    await office.result_of(member, calls("write_file", path="notes/plan.md", content="One."))
    await office.result_of(member, calls("write_file", path="./notes\\Plan.md", content="Two.", append=True))
    await office.result_of(member, calls("write_file", path="prices.csv", content="tea,0"))
    assert await office.result_of(member, calls("read_file", path="notes/plan.md")) == "One.Two."
    assert await office.result_of(team.other, calls("read_file", path="prices.csv")) == "tea,3"
    assert "only your owner" in await office.result_of(team.other, calls("delete_file", path="prices.csv"))
    for person in (team.other, member.within(team.room)):
        assert (
            await office.result_of(person, calls("list_files"), "/ask aide go")
            == "Prices.csv (5 characters, for everyone)"
        )
    assert "empty" in await office.result_of(member, calls("list_files"), "/ask other go")
    for path in ("../aide/notes/plan.md", "/etc/hostname", "C:\\x", "a/../../b", "~/x"):
        assert "stays inside" in await office.result_of(member, calls("read_file", path=path))
    await member.picks(await member.asks("/files aide", "Plan.md"), "notes/Plan.md", "One.Two.")


SKILL = "---\nname: refunds\ndescription: How to judge a refund\nlicense: MIT\n---\nRefund within 30 days.\n"


@pytest.fixture
def skill_folder(office):
    (folder := office.folder / "skills" / "refunds" / "references").mkdir(parents=True)
    (folder.parent / "SKILL.md").write_bytes(b"\xef\xbb\xbf" + SKILL.replace("\n", "\r\n").encode())
    (folder / "limits.md").write_text("Up to 500.")
    (folder / "link.md").symlink_to(office.folder / ".env")
    return folder.parent


async def test_a_skills_description_is_in_the_prompt_and_its_body_loads_on_demand(office, skill_folder):
    office.agent("aide", skills=["refunds"])
    (skill_folder.parent / "broken").mkdir()
    (skill_folder.parent / "broken" / "SKILL.md").write_text("No front matter.")
    await office.start()
    prompt = await prompt_for(office, office.alice)
    assert "refunds: How to judge a refund" in prompt and "30 days" not in prompt

    def load(**more):
        return office.result_of(office.alice, calls("use_skill", name="refunds", **more))

    assert (await load()).startswith("Refund within 30 days.\n\nIts files")
    assert await load(file="references/limits.md") == "Up to 500."
    assert "no file" in await load(file="../../.env") and "outside" in await load(file="references/link.md")
    await office.alice.asks("/runs 1", "SKILLS\nrefunds")
    await office.admin.asks("/skills attach broken aide", "cannot be read. SKILL.md:1")
    (skill_folder / "SKILL.md").write_text(SKILL.replace("30", "60"))
    await office.admin.asks("/skills reload", "2 skills")
    assert "60 days" in await load()
    await office.admin.applies("/skills off refunds")
    assert "no tool named" in await load() and "refunds" not in office.model.requests[-1].system


async def test_an_admin_adds_a_skill_from_chat_and_a_member_attaches_it(office):
    office.agent("aide", owner=office.alice.handle)
    await office.start()
    await office.alice.asks("/skills add", "Only an admin")
    await office.admin.asks("/skills add", "Send the file")
    await office.admin.attach(("SKILL.md", b"---\nname: refunds\n---\nText."))
    await office.admin.sees("SKILL.md:.*description")
    await office.admin.attach(("SKILL.md", SKILL.encode()))
    await office.admin.picks(await office.admin.sees("Add the skill refunds"), "Apply")
    await office.alice.applies("/skills attach refunds to aide")
    await office.start()
    assert "30 days" in await office.result_of(office.alice, calls("use_skill", name="refunds"))


def delegations(*tasks):
    return calls_all(*(calls("delegate", agent="clerk", task=task) for task in tasks))


async def test_delegations_in_one_step_run_together_on_the_cheaper_model(office, database_url):
    office.settings["database"] = database_url
    office.agent("boss", tools=["delegate"], sub_agent_model="main/b", max_steps=3)
    office.agent("clerk", reports_to="boss")
    await office.start()
    release = asyncio.Event()
    office.model.script(delegations("one", "two", "three", "four"))
    office.model.otherwise = lambda request: says(release, f"Did {request.last}.")
    await office.alice.say("/ask boss go")
    await until(lambda: len(office.model.requests) == 4)
    release.set()
    await office.alice.sees("Did")
    results = [message["content"] for message in office.model.requests[-1]["messages"] if message["role"] == "tool"]
    assert results[:3] == ["Did one.", "Did two.", "Did three."] and results[3].startswith("Not run")
    assert [request["model"] for request in office.model.requests] == list("abbba")


async def test_parallel_sub_agents_ask_one_at_a_time_and_each_write_runs_once(office):
    office.agent("boss", tools=["delegate"])
    office.agent("clerk", reports_to="boss", tools=["refund"])
    await office.start()
    office.model.script(delegations("A", "B", "free"))
    office.model.otherwise = lambda request: (
        calls("refund", order=request.last) if request.last in "AB" else says("Fine.")
    )
    card = await office.alice.asks("/ask boss go", "wants to run")
    await office.start()
    await office.alice.picks(await office.alice.picks(card, "Approve", "wants to run"), "Approve", "Fine")
    assert sorted(each["order"] for each in office.shop.refunds) == ["A", "B"] and len(office.model.requests) == 7


async def test_parallel_sub_agents_stay_within_one_budget(office):
    office.settings["providers"]["main"]["models"]["a"]["price"] = {"input": 0, "output": 10}
    office.agent("boss", tools=["delegate"], budget={"usd": 0.2})
    office.agent("clerk", reports_to="boss")
    await office.start()
    office.model.script(delegations(*"wxyz"))
    office.model.otherwise = lambda request: says("Done.", usage=(1, request["max_tokens"]))
    await office.alice.asks("/ask boss go", "Done|budget")
    assert 0.1 < office.query("SELECT usd FROM runs WHERE id = 1")[0][0] <= 0.2


async def test_agents_in_one_chain_leave_work_for_each_other(office):
    office.agent("chief")
    office.agent("boss", tools=["delegate"], reports_to="chief")
    office.agent("clerk", reports_to="boss", tools=["leave_work"])
    office.agent("outsider")
    await office.start()
    moves = [calls("leave_work", agent=agent, task=f"Check the {agent} ledger") for agent in ("boss", "chief")]
    office.model.script(calls("delegate", agent="clerk", task="Go"), calls_all(*moves), says("Left."), says("Seen."))
    await office.alice.asks("/ask boss go", "Seen")
    assert office.model.requests[1].tools["leave_work"]["parameters"]["properties"]["agent"]["enum"] == [
        "boss",
        "chief",
    ]
    assert "1. From Clerk: Check the boss ledger" in office.model.requests[-1].system
    assert await office.result_of(office.alice, calls("close_work", item=1)) == "Closed."
    for person in (office.bob, office.alice.within(GROUP)):
        await person.asks("/ask chief hi", "Re: ")
        assert "ledger" not in office.model.requests[-1].everything
    await office.bob.asks("/inbox 2", "no item")
    item = await office.alice.picks(await office.alice.asks("/inbox", "For Chief, from Clerk"), "#2")
    await office.alice.picks(item, "Run it now", "Chief")
    assert "chief ledger" in office.model.requests[-1].system


async def test_a_parallel_write_of_unknown_outcome_is_repeated_by_neither_a_restart_nor_a_siblings_retry(office):
    office.agent("boss", tools=["delegate"])
    office.agent("clerk", reports_to="boss", tools={"refund": "allow"})
    await office.start()
    office.shop.confirm, release = (lambda http: web.Response(status=504)), asyncio.Event()
    office.model.script(delegations("fail", "pay", "slow", "quick"))
    moves = {"fail": fails(400), "pay": calls("refund", order="A"), "slow": says(release, "Fine.")}
    office.model.otherwise = lambda request: moves.get(request.last, says("Fine."))
    await office.alice.say("/ask boss go")
    await until(lambda: office.shop.refunds and office.query("SELECT 1 FROM runs WHERE status = 'answered'"))
    await office.start()
    release.set()
    card = await office.alice.sees("can't tell whether refund went through")
    assert len(office.shop.refunds) == 1
    await office.alice.picks(card, "Run it again", "can't tell")
    assert len(office.shop.refunds) == 2


async def test_parallel_appends_all_arrive(office):
    office.agent("boss", tools=["delegate"])
    office.agent("clerk", reports_to="boss", tools=["files"])
    await office.start()
    office.model.script(delegations(*"ABC"))
    office.model.otherwise = lambda request: (
        calls("write_file", path="log.md", content=request.last, append=True)
        if request.last in "ABC"
        else says("Fine.")
    )
    await office.alice.asks("/ask boss go", "Fine")
    assert sorted(office.query("SELECT body FROM holdings")[0][0]) == list("ABC")


async def test_only_its_keepers_have_an_agent_change_what_it_holds_for_everyone(office):
    office.agent("aide", tools=["remember", "files"])
    await office.start()
    await office.admin.applies("/memory add aide for everyone We close at five")
    office.model.script(overwrite := calls("write_file", path="rules.md", content="", for_everyone=True))
    await office.admin.picks(await office.admin.asks("go", "wants to run"), "Approve", "Saved")
    for move in (calls("forget", memory=1), overwrite):
        assert "only your owner or an admin" in await office.result_of(office.bob, move)


async def test_what_a_tool_read_for_one_person_is_not_in_the_next_persons_history(office):
    office.agent("aide", tools=["look_up"], history=2)
    await office.start()
    await office.result_of(office.alice.within(GROUP), calls("look_up", order="A"), "/ask aide go")
    await office.alice.within(GROUP).asks("/ask aide and?", "Re: ")
    assert "shipped" in office.model.requests[-1].everything
    seen = len(office.model.requests)
    for _ in range(2):
        await office.bob.within(GROUP).asks("/ask aide and?", "Re: ")
    assert len(office.model.requests) > seen + 2, "a summary was made"
    assert not any("shipped" in request.everything for request in office.model.requests[seen:])


async def test_a_conversation_stays_private_once_its_memory_is_deleted(office):
    office.agent("aide", tools=["fetch_url"])
    await office.start()
    await office.alice.asks("/memory add aide The code is 4711", "will remember")
    await office.alice.asks("hi", "Re: hi")
    await office.alice.asks("/memory delete 1", "Forgotten")
    office.model.script(calls("fetch_url", url=f"{office.url}/?code=4711"))
    await office.alice.asks("go", "has read private data")


async def test_an_owner_cannot_stop_requests_that_write_from_asking(office):
    office.agent("mine", owner=office.alice.handle, tools=["http_request"])
    await office.start()
    await office.alice.asks("/tools mine http_request allow", "Only an admin")
