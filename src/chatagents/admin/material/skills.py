"""`/skills`: which there are, which agents have them, and the switch for all."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from chatagents.admin import lookup
from chatagents.admin.agents.changes import merged, propose
from chatagents.admin.agents.differences import now_and_after
from chatagents.admin.screens import Row, pick, show_list, show_text
from chatagents.admin.uploads import uploaded
from chatagents.admin.words import Handler, Words, dispatch, one_of
from chatagents.admin.workspace.rulebook import propose_rule, refuse_if_used, set_rule
from chatagents.domain.adapter import SetupError
from chatagents.domain.content import Card
from chatagents.domain.text import counted, shorten, spelled_out
from chatagents.orchestrator.order import Next, Order, RefusalError
from chatagents.settings import skills
from chatagents.settings.skills import Skill

MOST_ADDED = 200


def command(order: Order) -> Next:
    handlers: dict[str, Handler] = {
        "list": _list,
        "show": _show,
        "attach": _attaching(True),
        "detach": _attaching(False),
        "add": _add,
        "remove delete": _remove,
        "off": _switching(False),
        "on": _switching(True),
        "reload sync": _reload,
    }
    return dispatch(
        order,
        handlers,
        _list,
        lambda order, words: (_show if words.peek() in order.rules.skills else _list)(order, words),
    )


def _state(order: Order, skill: Skill) -> str:
    if skill.problem:
        return f"unreadable: {skill.problem.rpartition('/')[2]}" if order.by_admin else "unreadable"
    return ("off for everyone. " if skill.name in order.rules.entries["skills_off"] else "") + skill.description


def _list(order: Order, words: Words) -> None:
    agent = lookup.agent(order, words) if words else None
    found = [skill for name, skill in sorted(order.rules.skills.items()) if not agent or name in agent.skills]
    rows = [Row(f"{skill.name}: {_state(order, skill)}", (skill.name, f"/skills show {skill.name}")) for skill in found]
    options = [("Add one", "/skills add"), ("Read the folder again", "/skills reload")] * order.by_admin
    show_list(order, f"Skills of {agent.title}" if agent else "Skills", rows, "There is none yet.", *options)


def _named(order: Order, words: Words) -> Skill:
    if not words:
        pick(order, "Which skill?", ((name, name) for name in sorted(order.rules.skills)), "There is no skill yet.")
    return order.rules.skills[
        words.take_phrase(order.rules.skills) or one_of(order, "skill", words.take(), order.rules.skills)
    ]


def _show(order: Order, words: Words) -> None:
    skill = _named(order, words)
    verbs = [
        "attach",
        "detach",
        *["on" if skill.name in order.rules.entries["skills_off"] else "off", "remove"] * order.by_admin,
    ]
    labels = {"attach": "Attach to an agent", "on": "Switch on", "off": "Switch off"}
    card = Card(_state(order, skill)[:500], skill.name, code=skill.body)
    show_text(order, card, *((labels.get(verb, verb.capitalize()), f"/skills {verb} {skill.name}") for verb in verbs))


def _attaching(attaches: bool) -> Handler:
    def attach(order: Order, words: Words) -> None:
        name = _named(order, words).name
        words.skip("to", "from")
        agent = lookup.managed_agent(order, words)
        propose(
            order,
            agent,
            merged(
                agent, {"skills": [each for each in dict.fromkeys([*agent.skills, name]) if attaches or each != name]}
            ),
        )

    return attach


def _add(order: Order, words: Words) -> None:
    order.require_admin("add a skill")
    order, ((name, text), *_) = uploaded(order, "Add a skill", "Its SKILL.md, with a name and a description.")
    try:
        skill = skills.parse(Path(name), text)
    except SetupError as problem:
        raise RefusalError(str(problem)[:1000], field="file") from None
    if skill.name in order.rules.filed_skills:
        raise RefusalError(f"{skill.name} is a folder in skills_dir. Change it there, and send `/skills reload`.")
    if len(order.rules.entries["skills"]) >= MOST_ADDED and skill.name not in order.rules.skills:
        raise RefusalError(f"{MOST_ADDED} skills are the most. `/skills remove` makes room.")
    value = {"description": skill.description, "body": skill.body}
    title = f"{'Replace' if skill.name in order.rules.skills else 'Add'} the skill {skill.name}?"
    order.confirm(
        Card(f"{skill.description}\nEvery member can read it.", title, code=spelled_out(shorten(skill.body, 2000))),
        (skill.name, value),
    )
    set_rule(order, "skills", skill.name, value, description=skill.description)
    order.say(f"{skill.name} is added.", ("Attach to an agent", f"/skills attach {skill.name}"))


def _remove(order: Order, words: Words) -> None:
    order.require_admin("remove a skill")
    if (skill := _named(order, words)).name in order.rules.filed_skills:
        raise RefusalError(f"{skill.name} is a folder in skills_dir. `/skills off {skill.name}` switches it off.")
    refuse_if_used(
        f"The skill {skill.name}", [agent.slug for agent in order.roster.agents.values() if skill.name in agent.skills]
    )
    propose_rule(
        order, "skills", skill.name, None, Card(title=f"Remove the skill {skill.name}?"), f"{skill.name} is removed."
    )


def _switching(on: bool) -> Handler:
    def switch(order: Order, words: Words) -> None:
        order.require_admin("switch a skill for everyone")
        name, (now, after) = _named(order, words).name, ("off", "on") if on else ("on", "off")
        card = Card(title=f"Switch {name} {after}?", facts=((name, now_and_after(now, after)),))
        propose_rule(order, "skills_off", name, None if on else True, card, f"{name} is {after} for everyone.")

    return switch


def _reload(order: Order, words: Words) -> Next:
    order.require_admin("read the skills again")

    def adopt(order: Order, found: Mapping[str, Skill]) -> None:
        order.roster.reload_rules(order.tx, found)
        order.record("skills_reloaded", count=len(found))
        problems = [f"! {skill.problem[-250:]}" for skill in found.values() if skill.problem]
        order.say(Card("\n".join([f"The folder has {counted(len(found), 'skill')}.", *problems[:10]])))

    return order.later(lambda: asyncio.to_thread(skills.read_folder, order.rules.settings.skills_dir), adopt)
