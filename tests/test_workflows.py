"""Workflows: fixed steps, with people in the loop."""

import contextlib
import re
import sqlite3

import pytest
from aiohttp import web

from chatagents.domain.adapter import SetupError
from tests.office import GROUP
from tests.test_knowledge import shelve
from tests.test_schedules import wait
from tests.wire.chat import until
from tests.wire.model import calls, fails, says


def step(kind, **keys):
    return {"type": kind} | {key.rstrip("_"): value for key, value in keys.items()}


REFUNDS = [
    step("split", input="{{ input }}", separator=",", output="orders"),
    step("approval", message="Refund {{ orders | length }} orders?"),
    step("loop", over="{{ orders }}", as_="order", steps=[step("tool", tool="refund", args={"order": "{{ order }}"})]),
    step("format", template="Refunded {{ orders | join(' and ') }}"),
]


def refunded(office):
    return [each["order"] for each in office.shop.refunds]


async def test_all_fifteen_types_run(team):
    office, member = team.office, team.member
    shelve(office, handbook=({}, {"refunds.md": "The refund policy allows thirty days."}))
    (skill := office.folder / "skills" / "polite").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Manners\n---\nAlways say please.")
    fields = {"amount": "number", "day": "date", "urgent": "boolean", "mail": {"type": "email", "optional": True}}
    steps = [
        step("extract", fields={"customer": "text", "orders": "text", "count": "integer"}, output="claim"),
        step("split", input="{{ claim.orders }}", separator=",", output="orders"),
        step("filter", over="orders", where="item != 'B'", output="kept"),
        step("map", over="kept", value={"name": "{{ item }}", "size": "{{ item | length }}"}, output="rows"),
        step("user_choice", question="Which?", choices="{{ rows }}", output="chosen"),
        step("pick", input="{{ chosen }}", field="name", output="order"),
        step("user_form", fields=fields, output="form"),
        step("knowledge", query="refund policy", output="policy"),
        step("llm", prompt="Judge: {{ policy }}", output="verdict"),
        step("llm", agent="clerk", prompt="Check {{ order }}", output="check"),
        step("skill", skill="polite", input="{{ verdict }}", output="letter"),
        step("tool", tool="look_up", args={"order": "{{ order }}"}, output="found"),
        step("approval", message="Pay {{ form.amount | money }}?", if_="form.amount > 100"),
        step("approval", message="Never", if_="not form.urgent", output="skipped"),
        step("loop", over="kept", steps=[step("tool", tool="refund", args={"order": "{{ item }}"})], output="paid"),
        step("inbox", text="Paid {{ claim.customer }}"),
        step(
            "format",
            template="{{ [claim.count + chosen.size, form, found.state, paid[0].refunded, skipped, check, letter] }}.",
        ),
    ]
    office.agent("flow", steps=steps, tools={"look_up": "allow", "refund": "allow"}, max_steps=1)
    office.agent("clerk")
    await team.start()
    await team.admin.asks("/knowledge sync", "Read")
    extracted = '```json\n{"customer": "Acme", "orders": "A, B, CC", "count": "3"}\n```'
    office.model.script(says('{"count": 1.5}'), says(extracted), says("Fine"), says("Checked"), says("Please"))
    await member.asks("/ask flow Acme wants A, B and CC back", "Which")
    card = await member.asks("D", "not one of the choices")
    form = await member.picks(card, "CC", "asks")
    if "Open the form" in form.buttons:
        assert len(await member.fills(form, "lots", "01/02/2027", "Yes", "nobody")) == 3
        await member.fills(form, "$1,200.50", "1 March 2027", "Yes", None)
    else:
        for answer, expecting in [("lots", "not a number"), ("$1,200.50", "Day"), ("01/02/2027", "two days")]:
            await member.asks(answer, expecting)
        await member.asks("1 March 2027", "Urgent")
        await member.picks(await member.asks("yes", "Mail"), "Skip", "approval")
    card = await until(lambda: next((each for each in member.shown if "Pay 1,200.50?" in each.text), None))
    await office.start()
    answer = await member.picks(card, "Approve", "shipped")
    values = '[5, {"amount": 1200.5, "day": "2027-03-01", "urgent": true, "mail": null}, '
    values += '"shipped", true, null, "Checked", "Please"]'
    assert values in answer.text and refunded(office) == ["A", "CC"] and len(office.shop.lookups) == 1
    assert len(office.model.requests) == 5 and "thirty days" in office.model.requests[2].last
    assert office.model.requests[4].system.startswith("Always say please.")
    await member.asks("/inbox", "Paid Acme")
    await member.asks("/runs 1", "Flow")


async def test_it_goes_on_only_on_approve_and_the_next_message_does_not_start_it_again(office):
    office.agent("flow", steps=REFUNDS, tools={"refund": "allow"}, approvers=[office.bob.handle])
    office.agent("other")
    await office.start()
    await office.alice.within(GROUP).say("/ask flow A, B")
    await office.alice.within(GROUP).asks("yes, approved", "Orchestrator", mention=True)
    await office.bob.taps(await office.bob.sees(r"Refund 2 orders\?"), "Reject")
    await office.alice.within(GROUP).sees("Bob rejected the request")
    assert refunded(office) == []


async def test_after_a_kill_inside_a_loop_it_resumes_there_on_its_own_version(office):
    office.agent("flow", steps=REFUNDS, tools={"refund": "allow"})
    await office.launch()

    def confirm(http):
        if refunded(office) == ["A", "B"]:
            office.shop.may_answer.clear()
        return web.json_response({})

    office.shop.confirm = confirm
    await office.alice.taps(await office.alice.asks("/run flow A, B, C, D", "Refund 4"), "Approve")
    await until(lambda: refunded(office) == ["A", "B", "C"])
    await office.stop()
    office.shop.may_answer.set()
    office.agent("flow", steps=[step("format", template="A new version")], tools={"refund": "allow"})
    await office.launch()
    card = await office.alice.sees("can't tell whether refund went through")
    assert refunded(office) == ["A", "B", "C"]
    await office.alice.picks(card, "Run it again", "Refunded A and B and C and D")
    assert refunded(office) == ["A", "B", "C", "C", "D"] and office.shop.keys[2] == office.shop.keys[3]


async def test_a_failed_step_is_named_and_retry_takes_up_only_that_step(office):
    office.agent("flow", steps=[*REFUNDS[::2], step("llm", prompt="Sum up")], tools={"refund": "allow"})
    await office.start()
    office.shop.confirm = lambda http: web.Response(status=422 if refunded(office) == ["A", "B"] else 200)
    office.model.script(fails(400))
    card = await office.alice.asks("/run flow A, B, C", r"step 2\.1, item 2 \(tool\).*422")
    await office.alice.picks(await office.alice.picks(card, "Retry", "refused"), "Retry", "Re: Sum up")
    assert refunded(office) == ["A", "B", "B", "C"]


async def test_a_tool_step_obeys_grants_as_they_are_now(office):
    office.agent("flow", steps=REFUNDS[::2], tools=["refund"])
    await office.start()
    card = await office.alice.asks("/run flow A", "wants to run refund")
    await office.admin.applies("/tools flow refund deny")
    await office.alice.picks(card, "Approve", "no tool named refund")
    assert refunded(office) == []


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (step("formt", template="x"), "step 2: there is no step type `formt`.*format"),
        (step("format", templat="x"), "step 2: .*no key `templat`.*template"),
        (step("format", template="{{ ordrs }}"), "step 2: there is no variable `ordrs`.*orders"),
        (step("loop", over="orders", steps=[step("format", template="{{ itme }}")]), r"step 2\.1: .*`itme`.*item"),
        (step("tool", tool="refnd"), "step 2: there is no tool `refnd`.*refund"),
        (step("tool", tool="erase", args={"order": "A"}), "erase is not granted"),
        (step("tool", tool="refund", args={"ordre": "A"}), "no argument `ordre`.*order"),
        (step("llm", prompt="x", agent="nobody"), "no agent `nobody`"),
        (step("format", template="{{ orders | lenght }}"), "`lenght`.*length"),
        (step("format", template="{{ orders "), "can't be read"),
        (step("format", template="{% set a = 1 %}"), "only expressions"),
        (step("format", template="x", if_="{{ input }} > 5"), "one expression"),
        (step("format", template="Thanks") | {"all done": None}, "text with a comma"),
        (step("user_form", fields={"a": "nubmer"}), "`nubmer`.*number"),
    ],
)
async def test_a_mistake_is_reported_when_it_is_saved(office, wrong, cause):
    office.agent("flow", steps=[REFUNDS[0], wrong], tools=["refund"])
    with pytest.raises(SetupError, match=cause):
        await office.start()


TEMPLATES = {
    "{{ input }}!": r"\{\{ 7 \* 7 \}\}!",
    "{{ input.__class__ }}!": "unsafe",
    "{{ '{:>50000000}'.format(1) | length }}!": "unsafe",
    "{{ '%080000000d' is odd }}!": "not a number",
    "{% for a in [input] %}" + "{% for a in [a~a~a~a~a~a~a~a~a~a] %}" * 7 + "{% endfor %}" * 8: "larger than",
    "{% for a in [input] %}"
    + "{% for a in [[a,a,a,a,a,a,a,a,a,a]] %}" * 9
    + "{{ a }}"
    + "{% endfor %}" * 10: "larger than",
    "{{ 1 | round(-400000000) }}!": "0!",
    "{{ '9007199254740993' | int }}!": "9007199254740993!",
    "{{ none | default('x') ~ none ~ none | upper }}!": "x!",
    "{{ input | dictsort }}": "stopped at step 1",
    "{{ input > 1 }}": "makes a number",
    (
        "{{ ['1', 2.5] | sum }} {{ input.strip().split() | length }} {{ [1, 2, 3] | select('odd') | list }}!"
    ): r"3.5 5 \[1, 3\]!",
    "{{ input.center(99999999999) }}!": "unsafe",
    "{{ input * 99999999999 }}!": "two numbers",
    "{{ input" + " | replace('', input)" * 9 + " }}!": "larger than",
    "{% for a in input %}" * 9 + "{% endfor %}" * 9: "longer than 2 seconds",
    "{{ input | int }}!": "is not a number",
    "{{ person.salary }}": "no attribute 'salary'",
    "{{ 1 / 0 }}": "division by zero",
    "{{ {'items': 3}.items + 1 }}!": "4!",
}


async def test_templates_are_bounded_and_input_is_never_one(office):
    for number, template in enumerate(TEMPLATES):
        steps = [step("format", template=template, output="text"), step("format", template="{{ text }}")]
        office.agent(f"flow{number}", steps=steps)
    await office.start()
    for number, expected in enumerate(TEMPLATES.values()):
        assert re.search(expected, (await office.alice.asks(f"/run flow{number} {{{{ 7 * 7 }}}}")).text)


async def test_steps_are_changed_from_chat_with_versions(team):
    office, owner = team.office, team.member
    office.agent("other")
    await team.start()
    steps = [step("split", separator=",", output="words"), step("format", template="{{ word }}")]
    draft = {"name": "Flow", "briefing": "Words."}
    office.model.script(calls("draft_agent", **draft, steps=steps), calls("draft_agent", **draft, steps=steps[:1]))
    await owner.picks(await owner.asks("/workflow new one that splits words", "Create Flow.*1. split"), "Apply")
    assert re.search("step 2: there is no variable `word`.*words", office.model.requests[-1].last)
    await team.other.asks("/workflow add flow format", "no agent called")
    await owner.applies("/workflow add flow type: format, template: “{{ words | last }}”", r"\+ 2\. format")
    form = await owner.asks("/workflow add flow at 2 map", "A map step")
    await owner.picks(
        await owner.submits(form, "words", "{{ item | upper }}", None, "loud", expecting="Change"), "Apply"
    )
    await owner.applies("/workflow edit flow 3 template {{ loud | join(“+”) }}")
    await owner.asks("/run flow a, b", r"A\+B")
    await owner.asks("/workflow move flow 3 to 1", "step 1: there is no variable `loud`")
    await owner.applies("/workflow add flow {type: format, template: End}")
    await owner.applies("/workflow move flow 4 to 1")
    await owner.applies("/workflow remove flow 4")
    await owner.asks("/workflow flow", r"1\. format.*2\. split.*3\. map")
    office.model.script(calls("draft_agent", steps=[step("format", template="Short")]))
    await owner.picks(
        await owner.asks("/workflow change flow make it short", r"- .*split.*\+ .*Short|\+ .*Short"), "Apply"
    )
    await owner.applies("/agent restore flow 4")
    await owner.asks("/run flow c", "C")


async def test_an_owner_cannot_take_out_an_approval_that_an_admin_put_in(office):
    office.agent("flow", owner=office.alice.handle, steps=REFUNDS, tools={"refund": "allow"})
    await office.start()
    await office.alice.asks("/workflow remove flow 2", "Only an admin")


async def test_a_test_run_reads_but_writes_and_delivers_nothing(office):
    more = [
        step("tool", tool="look_up", args={"order": "A"}),
        step("inbox", text="x"),
        step("llm", agent="clerk", prompt="Pay"),
    ]
    office.agent(
        "flow", status="draft", steps=REFUNDS + more, tools={"refund": "allow", "look_up": "allow"}, on_success="clerk"
    )
    office.agent("clerk", tools={"refund": "allow"})
    await office.start()
    office.model.script(calls("refund", order="Z"))
    report = await office.admin.asks("/workflow test flow A, B", "A test")
    assert re.search(r'1 split \(\d+ ms\)\n  in:  \{"input": "A, B"\}\n  out: \["A", "B"\]', report.text)
    assert re.search(r"3\.1, item 2 tool.*not run in a test.*shipped", report.text, re.DOTALL)
    await office.settled()
    assert not office.shop.refunds and not office.query("SELECT 1 FROM holdings") and len(office.model.requests) == 2


async def test_a_workflow_is_granted_as_a_tool_and_keeps_its_own_audience_and_approval(office):
    office.agent("flow", team="finance", steps=REFUNDS, tools={"refund": "allow"})
    office.agent("desk")
    await office.start()
    await office.admin.applies("/tools desk workflow_flow allow")
    office.model.script(calls("workflow_flow", input="A, B"))
    await office.alice.picks(
        await office.alice.asks("/ask desk go", "Desk asks for approval"), "Approve", "Re: Refunded"
    )
    assert "no tool named" in await office.result_of(office.bob, calls("workflow_flow"), "/ask desk go")


async def test_triggers_give_a_workflow_their_bare_input(office):
    aim = {"to": office.alice.handle}
    office.agent(
        "first",
        steps=[step("format", template="{{ input }}-1")],
        on_success="second",
        schedules={"when": "hourly", "task": "tick"} | aim,
    )
    listening = {"on": "message", "in": f"telegram:{GROUP}", "task": "Unused"} | aim
    office.agent("second", steps=[step("format", template="({{ input }})")], automations=listening)
    await office.start()
    await wait(office, hours=1)
    await office.alice.sees(r"\(tick-1\)")
    await office.bob.within(GROUP).say("[1] hello")
    await office.alice.sees(r"\(\[1\] hello\)")


async def test_a_loop_of_a_thousand_items_makes_each_call_once(office):
    office.agent("flow", steps=[*REFUNDS[::2], step("format", template="All done")], tools={"refund": "allow"})
    await office.start()
    orders = [str(number) for number in range(1000)]
    await office.alice.say(f"/run flow {','.join(orders)}")
    await office.settled()
    await office.alice.sees("All done")
    assert refunded(office) == orders


async def test_the_starter_works_with_no_model_and_the_examples_run(team):
    office, member = team.office, team.member
    providers = {key: office.settings.pop(key) for key in ("providers", "tiers")}
    await team.start()
    card = await member.asks("/standup", "Your stand-up")
    if "Open the form" in card.buttons:
        await member.fills(card, "Tests\nDocs", "Release", None)
    else:
        await member.asks("Tests\nDocs", "next")
        await member.taps(await member.asks("Release", "in your way"), "Skip")
    assert "Blocked" not in (await member.sees(f"{member.name}, 20.*Done.*Tests.*Docs.*Next.*Release")).text
    office.settings |= providers
    await office.start()
    for template in ("weekly-digest", "expense-approval"):
        await team.admin.applies(f"/agent new {template}")
    await member.asks("/run weekly-digest hiring, sales", "Digest of.*Hiring.*Sales")
    card = await member.asks("/run expense-approval", "expense claim")
    if "Open the form" in card.buttons:
        await member.fills(card, "12,5", "2027-01-01", "Meals", "Lunch")
    else:
        for answer, expecting in [("12,5", "day"), ("2027-01-01", "kind"), ("meals", "for")]:
            await member.asks(answer, expecting)
        await member.say("Lunch")
    await member.picks(await member.sees("claims 12.50 for meals"), "Approve", "Approved: 12.50 for Lunch")


async def test_steps_keep_to_the_role_the_switches_and_the_token_budget(office):
    office.agent("clerk")
    office.agent("calling", steps=[step("llm", agent="clerk", prompt="Go")])
    office.agent("reading", role="reader", steps=[step("inbox", text="x")])
    office.agent(
        "talking", budget={"tokens": 1000}, steps=[step("loop", over=[1, 2, 3], steps=[step("llm", prompt="Go")])]
    )
    await office.start()
    await office.admin.applies("/tools off delegate")
    await office.alice.asks("/run calling", "switched off")
    await office.alice.asks("/run reading", "role reader")
    office.model.otherwise = lambda request: says("Long.", usage=(600, 1))
    await office.alice.asks("/run talking", "spent its token budget")
    assert len(office.model.requests) == 2


async def test_no_does_not_hold_and_a_test_goes_on_past_a_writes_result(office):
    steps = [
        step("user_choice", question="Twice?", choices=["Yes", "No"], output="twice"),
        step("tool", tool="refund", args={"order": "B"}, if_="twice"),
        step("tool", tool="refund", args={"order": "A"}, output="paid"),
        step("format", template="{{ paid.refunded }}"),
        step("format", template="The end"),
    ]
    office.agent("flow", steps=steps, tools={"refund": "allow"})
    await office.start()
    card = await office.admin.asks("/workflow test flow", "Twice")
    await office.admin.picks(card, "No", "skipped.*not testable.*The end")


async def test_rows_are_never_cut_short_in_silence(office):
    with contextlib.closing(sqlite3.connect(path := office.folder / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
        shop.executemany("INSERT INTO orders VALUES (?)", ((number,) for number in range(80)))
    office.settings["tables"] = {"orders": {"database": f"sqlite:///{path}"}}
    query = step("tool", tool="query_table", args={"table": "orders", "limit": "{{ input | int }}"}, output="rows")
    office.agent("flow", tables=["orders"], steps=[query, step("format", template="{{ rows | sum(attribute='id') }}!")])
    await office.start()
    await office.alice.asks("/run flow 4", "6!")
    await office.alice.asks("/run flow 100", "More rows match than the 50")


async def test_the_terminal_asks_a_form_one_question_at_a_time(office):
    form = step("user_form", fields={"amount": "number", "reason": "text"}, output="claim")
    office.agent("flow", steps=[form, step("format", template="Got {{ claim.amount + 1 }} for {{ claim.reason }}")])
    await office.launch("terminal")
    for said, expecting in [("/flow", "Amount"), ("lots", "not a number"), ("4", "Reason"), ("tea", "Got 5 for tea")]:
        await office.terminal.asks(said, expecting)


async def test_steps_save_a_document_and_leave_work_for_an_agent(team):
    steps = [step("knowledge", title="Notes", text="Rockets {{ input }}"), step("inbox", agent="boss", text="Check it")]
    team.office.agent("boss")
    team.office.agent("flow", reports_to="boss", steps=steps)
    await team.start()
    card = await team.member.asks("/run flow fly", "wants to run save_knowledge")
    await team.member.picks(card, "Approve", "Flow.*Check it")
    await team.member.asks("/knowledge search rockets", "Rockets fly")
    await team.member.asks("/inbox", "For Boss, from Flow")
