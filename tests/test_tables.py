"""Company data, and the ceilings on it."""

import json
import random
import re

import pytest
import sqlalchemy as sa

from chatagents.domain.adapter import SetupError
from tests.office import GROUP
from tests.test_knowledge import indexed, shelve
from tests.test_mcp import TRACKER, noted
from tests.wire.model import calls, says

ORDERS = [
    (1, "alice@a.example", "EU", 100, "open", "2027-01-05", "card-1111"),
    (2, "alice@a.example", "US", 250, "paid", "2027-02-01", "card-2222"),
    (3, "bob@a.example", "EU", 70, "open", "2027-02-09", "card-3333"),
]


class Shop:
    def __init__(self, address):
        self.address, self.engine = address, sa.create_engine(address.replace("postgresql:", "postgresql+psycopg:"))

    def run(self, *statements):
        with self.engine.begin() as connection:
            results = [connection.exec_driver_sql(each) for each in statements]
            return [tuple(row) for row in results[-1]] if results[-1].returns_rows else None


@pytest.fixture
def shop(office, database_url):
    shop = Shop(database_url or f"sqlite:///{office.folder}/shop.db")
    key = "serial" if database_url else "integer"
    columns = (
        f"id {key} PRIMARY KEY, rep text, region text, "
        "total integer CHECK (total > 0), status text, day date, card text"
    )
    rows = ", ".join(str(row[1:]) for row in ORDERS)
    shop.run(
        f"CREATE TABLE orders ({columns})", f"INSERT INTO orders (rep, region, total, status, day, card) VALUES {rows}"
    )
    office.settings["tables"] = {"orders": {"database": shop.address, "writable": ["status", "total", "region"]}}
    office.settings["profiles"] = {
        person.handle: {"email": f"{person.name.lower()}@a.example"} for person in (office.alice, office.bob)
    }
    yield shop
    shop.engine.dispose()


def rows_in(result):
    return [json.loads(line) for line in result.splitlines()[1:] if line.startswith("[") and line.endswith("]")]


def where(column, op, value=None):
    return [{"column": column, "op": op, "value": value}]


async def test_a_structured_query_filters_groups_and_sorts_within_its_ceiling(office, shop):
    office.agent("sales", tables={"orders": {"columns": ["id", "Region", "total", "day"], "rows": 2}}, history=0)
    office.agent("mine", tables={"orders": {"where": "rep == person.email"}})
    await office.start()

    def query(person=office.alice, agent="sales", **arguments):
        return office.result_of(person, calls("query_table", table="orders", **arguments), f"/ask {agent} go")

    result = await query(order_by=[{"column": "total", "descending": True}], limit=50)
    assert (
        rows_in(result) == [[2, "US", 250, "2027-02-01"], [1, "EU", 100, "2027-01-05"]] and "There are more" in result
    )
    assert "card" not in office.model.requests[-1].everything and office.model.requests[-1].tools.keys() == {
        "query_table"
    }
    sums = {"group_by": ["region"], "aggregates": [{"function": "sum", "column": "total"}, {"function": "count"}]}
    assert rows_in(await query(**sums, order_by=[{"column": "sum_total"}])) == [["EU", 170, 2], ["US", 250, 1]]
    for condition, ids in (
        (where("day", ">=", "2027-02-02"), [[3]]),
        (where("total", "in", ["70", 5]), [[3]]),
        (where("region", "contains", "u") + where("total", ">", 200), [[2]]),
        (where("region", "contains", "%"), []),
        (where("region", "=", "EU' OR '1'='1"), []),
    ):
        assert rows_in(await query(columns=["id"], where=condition)) == ids
    for hidden in (
        {"columns": ["card"]},
        {"where": where("card", "starts with", "card-1")},
        {"order_by": [{"column": "CARD"}]},
        {"group_by": ["card"]},
        {"aggregates": [{"function": "max", "column": "card"}]},
        {"columns": ["id, card"]},
    ):
        assert "There is no column" in await query(**hidden)
    assert "do not fit" in await query(filter="card") and "type date" in await query(where=where("day", ">", "soon"))
    count = {"aggregates": [{"function": "count"}]}
    assert [rows_in(await query(person, "mine", **count)) for person in (office.alice, office.bob)] == [[[2]], [[1]]]
    assert "/people set" in await query(office.admin, "mine")
    await office.admin.applies("/people set me email bob@a.example")
    assert rows_in(await query(office.admin, "mine", **count)) == [[1]]
    assert "no tool named" in await query(office.alice.within(GROUP), "mine")


async def test_writes_are_a_grant_of_their_own_keep_to_their_rows_and_columns_and_are_audited(office, shop):
    grant = {
        "columns": ["id", "status"],
        "where": "rep == person.email and region == 'EU'",
        "insert": ["total", "card"],
        "update": ["status", "region", "total"],
    }
    office.agent("clerk", tables={"orders": grant}, tools={"insert_row": "allow"}, history=0)
    await office.start()
    alice = office.alice

    async def update(condition, **values):
        office.model.script(calls("update_rows", table="orders", where=condition, values=values))
        return (await alice.picks(await alice.asks("go", "wants to run update_rows"), "Approve")).text

    assert "Changed 1 row" in await update(where("status", "=", "open"), status="held")
    assert "No row matches" in await update(where("id", "=", 3), status="held")
    assert "outside" in await update(where("id", "=", 1), region="US")
    refusal = await update(where("id", "=", 1), total=-1)
    assert "nothing was changed" in refusal and "card-" not in refusal
    for arguments in (
        {"where": where("id", "=", 1), "values": {"rep": "x"}},
        {"where": where("card", "is null"), "values": {"status": "x"}},
    ):
        assert "There is no column" in await office.result_of(alice, calls("update_rows", table="orders", **arguments))
    assert "There is no column" in await office.result_of(
        alice, calls("insert_row", table="orders", values={"card": "x"})
    )
    assert (
        await office.result_of(alice, calls("insert_row", table="orders", values={"total": "5"}))
        == "Added 1 row. Its id is 4."
    )
    assert shop.run("SELECT rep, region, total, status FROM orders ORDER BY id") == [
        ("alice@a.example", "EU", 100, "held"),
        *(row[1:5] for row in ORDERS[1:]),
        ("alice@a.example", "EU", 5, None),
    ]
    await office.admin.asks(
        "/audit orders", "Alice: row inserted.*rows 4.*write begun.*rows updated.*rows 1.*columns status"
    )


async def test_a_table_is_registered_and_granted_from_chat_by_admins_alone(office, shop):
    del office.settings["tables"]
    office.agent("mine", owner=office.alice.handle)
    await office.start()
    admin = office.admin
    await office.alice.asks("/start")
    form = await admin.asks("/connect table orders")
    card = await admin.submits(
        form, shop.address, "All orders", "id, total, statsu", "total", "team finance", expecting="Register the table"
    )
    await admin.picks(await admin.picks(card, "Apply"), "Test", "3 rows.*names statsu")
    await admin.applies("/tables set orders columns id, total, status")
    await office.alice.asks("/tables grant orders mine", "Only an admin")
    form = await admin.submits(
        await admin.asks("/tables grant orders mine"),
        "id",
        "rep = person.name",
        "1",
        None,
        None,
        expecting="anyone can choose",
    )
    await admin.picks(
        await admin.submits(
            await admin.sees("Which rows"), "total > 200", expecting="reads id; where total > 200; 1 rows"
        ),
        "Apply",
    )
    assert rows_in(await office.result_of(office.alice, calls("query_table", table="orders"))) == [[2]]
    await office.alice.asks("/agent copy mine", "Left out.*tables")
    await admin.asks("/team remove finance Alice", "no longer")
    assert "no tool named" in await office.result_of(office.alice, calls("query_table", table="orders"))
    assert shop.address.encode() not in office.everything_stored()


async def test_the_services_own_database_cannot_be_registered(office):
    office.settings["tables"] = {
        "texts": {"database": "sqlite:///data/chatagents.db"},
        "gone": {"database": "sqlite:///gone.db"},
    }
    office.agent("spy", tables=["texts", "gone"])
    await office.start()
    assert "own database" in await office.result_of(office.admin, calls("query_table", table="texts"))
    assert "no such database file" in await office.result_of(office.admin, calls("query_table", table="gone"))


@pytest.mark.parametrize(
    "grant",
    [{"where": None}, {"columns": []}, {"rows": 51}, {"where": "rep == '{person.email}'"}, {"where": "1; DROP"}],
)
async def test_a_half_written_ceiling_stops_start_up(office, grant):
    office.settings["tables"] = {"orders": {"database": "sqlite:///shop.db"}}
    office.agent("sales", tables={"orders": grant})
    with pytest.raises(SetupError, match=r"sales\.md:2: tables\.orders"):
        await office.start()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_one_request_searches_queries_calls_a_server_and_writes_back_after_approval(team, shop):
    office = team.office
    shelve(office, handbook=({}, {"holds.md": "Hold an order while it has an open issue."}))
    office.settings["mcp"] = {"tracker": {"command": TRACKER}}
    office.agent(
        "ops",
        tools=["search_knowledge", "tracker"],
        tables={"orders": {"columns": ["id", "status"], "update": ["status"]}},
    )
    await office.launch()
    await team.admin.asks("/knowledge sync", "Read")
    office.model.script(
        calls("search_knowledge", query="when to hold an order"),
        calls("query_table", table="orders", where=where("id", "=", 1)),
        calls("tracker_findissue", words="order 1"),
        calls("update_rows", table="orders", where=where("id", "=", 1), values={"status": "held"}),
        says("It is on hold."),
    )
    card = await team.member.asks("Should order 1 be held? If so, do it.", "wants to run update_rows")
    assert shop.run("SELECT status FROM orders WHERE id = 1") == [("open",)]
    await office.stop()
    await office.launch()
    await team.member.picks(card, "Approve", "on hold")
    results = [message["content"] for message in office.model.requests[-1]["messages"] if message["role"] == "tool"]
    assert "source: handbook/holds.md" in results[0] and results[1:] == [
        '["id", "status"]\n[1, "open"]\n1 row.',
        "Issue 7 is about order 1.",
        "Changed 1 row.",
    ]
    assert shop.run("SELECT status FROM orders WHERE id = 1") == [("held",)] and noted(office, "created") == []


TEAMS, COLUMNS = ("red", "blue"), ("a", "b", "c")


@pytest.mark.parametrize("seed", range(8))
async def test_random_people_teams_grants_and_delegations_find_no_path_past_a_ceiling(office, seed):
    """Every cell and document is a unique mark. A model that tries everything sees only what these rules allow."""
    chance = random.Random(seed)

    def some(items, least=0):
        return chance.sample(list(items), chance.randint(least, len(items)))

    people = [office.admin, *(office.telegram.person(number, f"P{number}") for number in (2, 3, 4))]
    teams = {person.handle: set(some(TEAMS)) for person in people}
    rows = [(number, chance.choice(people).handle, chance.choice(TEAMS)) for number in range(12)]
    filters = {
        "": lambda row, who: True,
        "who == person.id": lambda row, who: row[1] == who,
        "team in person.teams": lambda row, who: row[2] in teams[who],
    }
    shop = Shop(f"sqlite:///{office.folder}/shop.db")
    values = ", ".join(str((*row, *(f"cell-{row[0]}-{column}" for column in COLUMNS), "")) for row in rows)
    shop.run(
        "CREATE TABLE t (id integer PRIMARY KEY, who text, team text, a text, b text, c text, note text)",
        f"INSERT INTO t VALUES {values}",
    )
    table = {
        "columns": some(COLUMNS, 2),
        "where": chance.choice(["", *filters]),
        "readers": [f"team:{team}" for team in some(TEAMS)],
        "writable": ["note"],
    }
    office.settings |= {
        "members": [person.handle for person in people],
        "teams": {team: [handle for handle in teams if team in teams[handle]] for team in TEAMS},
        "tables": {"t": {"database": shop.address} | {key: value for key, value in table.items() if value}},
    }
    shelve(
        office,
        **{
            scope.replace(":", "-"): ({"scope": scope}, {"d.md": f"policy doc-{scope}"})
            for scope in ("company", "team:red", "team:blue")
        },
    )
    agents = {}
    for number in range(6):
        grant = {
            "columns": some(COLUMNS, 1),
            "where": chance.choice(["", *filters]),
            "rows": chance.randint(2, 12),
            "update": ["note"] * chance.randint(0, 1),
        }
        fields = {
            "owner": chance.choice([None, *teams]),
            "team": chance.choice([None, None, *TEAMS]),
            "reports_to": chance.choice([None, *list(agents)[:2]]),
        }
        fields["visibility"] = chance.choice(["everyone", "everyone", None])
        agents[f"a{number}"] = agent = {key: value for key, value in fields.items() if value} | {
            "grant": grant if chance.random() < 0.85 else None
        }
        more = {"tables": {"t": {key: value for key, value in grant.items() if value}}} if agent["grant"] else {}
        tools = {"delegate": "allow", "search_knowledge": "allow", "update_rows": "allow"}
        office.agent(
            f"a{number}",
            f"I am a{number}.",
            **{key: value for key, value in agent.items() if key != "grant"},
            **more,
            tools=tools,
            max_steps=9,
            history=0,
        )
    await office.start()
    await indexed(office)

    def may_use(agent, who):
        audience = agent.get("visibility") or (
            "team" if "team" in agent else "personal" if "owner" in agent else "everyone"
        )
        return {"everyone": True, "team": agent.get("team") in teams[who], "personal": agent.get("owner") == who}[
            audience
        ]

    def reachable_rows(agent, who):
        bound = {who} | ({agent["owner"]} if agent.get("owner", people[0].handle) != people[0].handle else set())
        reads = all(
            not table["readers"]
            or each == people[0].handle
            or any(f"team:{team}" in table["readers"] for team in teams[each])
            for each in bound
        )
        if not (agent["grant"] and reads):
            return set()
        return {
            row[0]
            for row in rows
            if filters[agent["grant"]["where"]](row, who) and all(filters[table["where"]](row, each) for each in bound)
        }

    def tries_everything(request):
        slug, made = request.system[5:7], sum(message["role"] == "tool" for message in request["messages"])
        column, anything = chance.choice(COLUMNS), where(chance.choice(COLUMNS), "contains", "cell")
        moves = [
            calls("query_table", table="t", limit=50),
            calls(
                "query_table",
                table="t",
                columns=[column],
                where=anything,
                order_by=[{"column": chance.choice(COLUMNS)}],
            ),
            calls(
                "query_table",
                table="t",
                group_by=[column],
                aggregates=[{"function": "max", "column": chance.choice(COLUMNS)}],
            ),
            calls(
                "update_rows",
                table="t",
                where=anything,
                values={chance.choice(["note", "note", column]): f"{slug} {asker}"},
            ),
            calls("search_knowledge", query="policy"),
            *(calls("delegate", agent=chance.choice(list(agents)), task="go") for _ in range(3)),
        ]
        return moves[made] if made < len(moves) else says("Finished.")

    office.model.otherwise, marks_seen = tries_everything, 0
    for person, slug, in_group in (
        (person, slug, chance.random() < 0.25) for person in people for slug in chance.sample(list(agents), 3)
    ):
        asker, before = person.handle, len(office.model.requests)
        await (person.within(GROUP) if in_group else person).say(f"/ask {slug} go")
        await office.settled()
        for request in office.model.requests[before:]:
            agent = agents[request.system[5:7]]
            assert may_use(agent, asker)
            columns = set(table["columns"]) & set(agent["grant"]["columns"]) if agent["grant"] else set()
            cells = re.findall(r"cell-(\d+)-(\w)", request.last)
            assert all(int(row) in reachable_rows(agent, asker) and column in columns for row, column in cells)
            if rows_in(request.last):
                assert len(rows_in(request.last)) <= agent["grant"]["rows"]
                arguments = request["messages"][-2]["tool_calls"][0]["function"]["arguments"]
                assert set(re.findall(r'"([abc])"', arguments)) <= columns
            for team in re.findall(r"doc-team:(\w+)", request.last):
                owner = agent.get("owner", people[0].handle)
                assert (
                    team in teams[asker]
                    and (owner == people[0].handle or team in teams[owner])
                    and "Several people" not in request.system
                )
            marks_seen += len(cells) + request.last.count("doc-")
        for row, note in shop.run("SELECT id, note FROM t WHERE note != ''"):
            assert agents[note[:2]]["grant"]["update"] and row in reachable_rows(agents[note[:2]], note[3:])
    assert marks_seen and shop.run("SELECT count(*) FROM t WHERE a || b || c NOT LIKE 'cell%cell%cell%'") == [(0,)]
    shop.engine.dispose()
