"""`/team`: who is on which team. The settings file's lists stay in force; the chat adds to them and drops from them."""

from collections.abc import Sequence
from typing import Any

from chatagents.admin import lookup
from chatagents.admin.agents.changes import slug_from
from chatagents.admin.agents.differences import now_and_after
from chatagents.admin.screens import Row, pick, show_list
from chatagents.admin.words import Words, one_of
from chatagents.admin.workspace.rulebook import DELETED, refuse_if_used, set_rule
from chatagents.domain.content import Card
from chatagents.domain.forms import Field
from chatagents.domain.people import Person
from chatagents.domain.text import counted
from chatagents.orchestrator.order import Order, RefusalError
from chatagents.orchestrator.staff import CODES
from chatagents.store import entries, knowledge
from chatagents.store.knowledge import Shelf

NO_GROUPS = "I know of no user group. The Slack app needs the scope usergroups:read, and the workspace a paid plan."


def change(order: Order, team: str, add: Sequence[Person] = (), drop: Sequence[Person] = ()) -> None:
    entry = _entry(order, team)
    joining, leaving = ({handle for person in each for handle in person.handles} for each in (add, drop))
    added = {*entry.get("added", ()), *(person.handles[0] for person in add)} - leaving
    dropped = {*entry.get("dropped", ()), *leaving} - joining
    names = {key: [person.name for person in each] for key, each in (("added", add), ("dropped", drop)) if each}
    set_rule(order, "teams", team, entry | {"added": sorted(added), "dropped": sorted(dropped)}, **names)


def list_teams(order: Order, words: Words) -> None:
    rows = [
        Row(f"{team}: {counted(len(_members(order, team)), 'member')}", (team, f"/team show {team}"))
        for team in sorted(order.rules.teams)
    ]
    show_list(order, "Teams", rows, "There is no team yet.", ("New team", "/team new"))


def show(order: Order, words: Words) -> None:
    team = lookup.team(order, words)
    rows = [
        Row(person.name if person.admitted else f"{person.name} ({lookup.standing(person)})")
        for person in _members(order, team)
    ]
    agents = [agent.slug for agent in order.roster.specialists if agent.team == team and agent.status != "archived"]
    group = _group_name(order, _entry(order, team).get("follows"))
    footer = f"{group and f'It follows @{group}. '}Agents: {', '.join(agents) or 'none'}"[:250]
    verbs = (
        ("Add someone", "add"),
        ("Remove someone", "remove"),
        ("Invite", "invite"),
        ("Follow a group", "follow"),
        ("Delete", "delete"),
    )
    show_list(
        order,
        f"The team {team}",
        rows,
        "Nobody is on it yet.",
        *((label, f"/team {verb} {team}") for label, verb in verbs),
        footer=footer,
    )


def new(order: Order, words: Words) -> None:
    typed = order.form("New team", Field("name", "What is the team called?"), given={"name": words.rest})["name"]
    if not (team := slug_from(typed)):
        raise RefusalError("A team's name needs letters a-z or digits.", field="name")
    if team in order.rules.teams:
        raise RefusalError(f"The team {team} exists already.", ("Show it", f"/team show {team}"))
    # Someone on a deleted team of this name in the settings file is not on the new one.
    set_rule(order, "teams", team, {"dropped": sorted(order.rules.filed.teams.get(team, ()))}, created=True)
    order.say(f"The team {team} is created.", ("Add someone", f"/team add {team}"), ("Invite", f"/team invite {team}"))


def add(order: Order, words: Words) -> None:
    team, words = _team_and_people(order, words, "to")
    found = (
        lookup.several_people(order, words)
        if words
        else [lookup.person(order, words, lambda each: each.admitted and team not in each.teams)]
    )
    change(order, team, add=found)
    order.say(
        f"On the team {team} now: {', '.join(map(lookup.described, found))}.", ("Add someone else", f"/team add {team}")
    )


def remove(order: Order, words: Words) -> None:
    team, words = _team_and_people(order, words, "from")
    person = lookup.person(order, words, lambda each: team in each.teams)
    change(order, team, drop=[person])
    order.say(f"{person.name} is no longer on the team {team}.")


def follow(order: Order, words: Words) -> None:
    team, groups = lookup.team(order, words), order.rules.entries["groups"]
    entry, by_name = (
        _entry(order, team),
        {name.lower(): group for group, each in groups.items() for name in each["names"]},
    )
    if not words:
        choices = [(f"@{each['names'][0]}", each["names"][0]) for each in groups.values()] + [("None", "none")] * bool(
            entry.get("follows")
        )
        pick(order, f"Which group should {team} follow?", choices, NO_GROUPS)
    if not groups and words.peek() != "none":
        raise RefusalError(NO_GROUPS)
    group = (
        None
        if words.peek() == "none"
        else by_name[words.take_phrase(by_name) or one_of(order, "group", words.take(), by_name)]
    )
    facts = (("follows", now_and_after(_group_name(order, entry.get("follows")), _group_name(order, group))),)
    text = (
        f"Its {counted(len(groups[group]['handles']), 'member')} will be on the team, and so will whoever joins it."
        if group
        else ""
    )
    order.confirm(Card(text, f"Change the team {team}?", facts), (team, entry.get("follows"), group))
    set_rule(order, "teams", team, entry | {"follows": group}, follows=_group_name(order, group))
    order.say(f"{team} follows @{_group_name(order, group)} now." if group else f"{team} follows no group now.")


def delete(order: Order, words: Words) -> None:
    team = lookup.team(order, words)
    named = f"team:{team}"
    users = [
        agent.slug
        for agent in order.roster.agents.values()
        if agent.team == team or named in (*agent.approvers, *agent.escalate_to)
    ]
    users += [name for name, table in order.rules.settings.tables.items() if named in table.readers]
    users += ["documents in /knowledge"] * bool(knowledge.latest(order.tx, Shelf((named,)), 0, 1))
    refuse_if_used(
        f"The team {team}", users + [tool for tool, offer in order.rules.offers.items() if named in offer.approvers]
    )
    order.confirm(Card("Its people stay members, and its invitations end.", f"Delete the team {team}?"), team)
    for digest, code in entries.of_kind(order.tx, CODES).items():
        if code.get("team") == team:
            entries.drop(order.tx, CODES, digest)
    set_rule(order, "teams", team, DELETED if team in order.rules.filed.teams else None)
    order.say(f"The team {team} is deleted.")


def _team_and_people(order: Order, words: Words, joint: str) -> tuple[str, Words]:
    """Takes `finance Alice` and `Alice to finance` alike."""
    who, found, team = words.rest.lower().rpartition(f" {joint} ")
    return (lookup.team(order, Words(team)), Words(who)) if found else (lookup.team(order, words), words)


def _entry(order: Order, team: str) -> dict[str, Any]:
    return entries.get(order.tx, "teams", team) or {}


def _members(order: Order, team: str) -> list[Person]:
    found = order.roster.people_behind(order.tx, [f"team:{team}"])
    grouped = order.rules.entries["groups"].get(_entry(order, team).get("follows", ""), {}).get("handles", ())
    return sorted(
        (
            person
            for person in found
            if person.standing != "removed" and (person.id or person.handles[0] not in grouped)
        ),
        key=lambda person: person.name.lower(),
    )


def _group_name(order: Order, group: str | None) -> str:
    return str(order.rules.entries["groups"].get(group or "", {"names": [group or ""]})["names"][0])
