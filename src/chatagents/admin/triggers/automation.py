"""`/automation`: when this happens and that holds, run an agent."""

import re

from chatagents.admin.screens import Row, show_list
from chatagents.admin.triggers.setup import aim_here, change, verb_and_agent
from chatagents.admin.words import Words, one_of, tidy
from chatagents.domain.agent import Agent
from chatagents.domain.forms import Field
from chatagents.domain.triggers import FACTS, Automation
from chatagents.orchestrator.desk import chat_name
from chatagents.orchestrator.order import Order, RefusalError


def command(order: Order) -> None:
    verb, agent, words = verb_and_agent(order, ("list", "add", "remove"))
    kept = agent.fields().get("automations", [])
    if verb == "add":
        change(order, agent, "automations", [*kept, _asked_for(order, agent, words)])
    elif verb == "remove":
        number = int(
            one_of(order, "automation", words.take().lstrip("#"), [str(each + 1) for each in range(len(kept))])
        )
        change(order, agent, "automations", kept[: number - 1] + kept[number:])
    else:
        rows = [
            Row(
                f"{number}. {_in_words(order, each)}", (f"Remove {number}", f"/automation {agent.slug} remove {number}")
            )
            for number, each in enumerate(agent.automations, 1)
        ]
        adding = "Add one", f"/automation {agent.slug} add"
        show_list(order, f"Automations of {agent.title}", rows, "There is none yet.", adding)


def _in_words(order: Order, each: Automation) -> str:
    source = f" in {chat_name(order.tx, each.chat)}" if each.chat else f" of {each.agent}" * bool(each.agent)
    return f"On {each.on}{source}{f' if {each.condition}' * bool(each.condition)}: {each.task}"


def _asked_for(order: Order, agent: Agent, words: Words) -> dict[str, str]:
    words.skip("on", "when")
    typed = one_of(order, "event", words.take(), FACTS) if words else ""
    rest = re.fullmatch(r"(?is)(?:if (.+?)(?: then |$))?(?:then )?(.*)", words.rest)
    assert rest
    title, choice = f"An automation of {agent.title}", Field("on", "When what happens?", "choice", choices=tuple(FACTS))
    event = order.form(title, choice, given={"on": typed})["on"]
    if event == "message" and not order.command.chat:
        raise RefusalError("Send this in the shared chat whose messages it should hear.")
    hint = f'It can name {", ".join(FACTS[event])}. Like: {FACTS[event][0]} contains "urgent"'
    fields = Field("if", "On what condition?", hint=hint, optional=True), Field("task", "What should it do?", "text")
    answers = order.form(title, *fields, given={"if": rest[1] or "always" * bool(rest[2]), "task": rest[2]})
    condition = "" if tidy(answers["if"]) in ("always", "none") else answers["if"]
    fields_given = {
        "on": event,
        "in": order.command.chat * (event == "message"),
        "if": condition,
        "task": answers["task"],
    }
    return {key: value for key, value in (fields_given | aim_here(order, agent)).items() if value}
