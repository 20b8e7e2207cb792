"""What someone who is not an admin may change in an agent. Every way of changing one passes through here."""

import math
from collections.abc import Mapping, Sequence

from chatagents.domain.agent import ASK_IF, Definition
from chatagents.domain.tool_names import BUILTIN_TOOLS, MEMBERS_TOOLS
from chatagents.domain.triggers import Aim
from chatagents.domain.workflow import TOOL_PREFIX, walk
from chatagents.runtime.tools.tool import Tool
from chatagents.settings.rules import Rules
from chatagents.store.agents import Fields

ADMINS_ONLY = (
    "owner",
    "audience",
    "team",
    "channels",
    "secrets",
    "bot",
    "allowed",
    "barred",
    "tables",
    "email",
    "automations",
)


def within_an_owners_rights(
    was: Definition,
    wanted: Definition,
    rules: Rules,
    tools: Mapping[str, Tool],
    untouched: bool,
    own_places: Sequence[str],
) -> tuple[Fields, list[str]]:
    """`wanted`, with `was` kept wherever the change takes an admin; and the names of those places.

    `untouched` means that nobody else has ever changed the agent, so every limit on it is the owner's own.
    `own_places` are the person's handles, and the chat that they have shown to be in.
    """
    before, fields, refused = was.fields(), wanted.fields(), []

    def keep(key: str, part: str = "") -> None:
        refused.append(f"{key}.{part}" if part else key)
        old, new = (before.get(key, {}), fields.setdefault(key, {})) if part else (before, fields)
        new.pop(part or key, None)
        new.update({name: value for name, value in old.items() if name == (part or key)})

    for key in ADMINS_ONLY:
        if getattr(was, key) != getattr(wanted, key):
            keep("visibility" if key == "audience" else key)
    if "owner" in refused or "team" in refused or "visibility" in refused:
        fields["visibility"] = was.audience
    # An approval step is a limit like any other, and so is the order of the steps around it.
    if was.steps != wanted.steps and not untouched and any(step["type"] == "approval" for _, step in walk(was.steps)):
        keep("steps")
    if was.channels and was.status == "archived" != wanted.status:  # It would take its chats back.
        keep("status")
    if not (untouched or was.role in (wanted.role, "worker") or wanted.role == "none"):
        keep("role")
    for key in ("approvers", "escalate_to"):
        may_name = untouched or (was.audience == "personal" and not getattr(was, key))
        if getattr(was, key) != getattr(wanted, key) and not may_name:
            keep(key)
    if (
        wanted.knowledge.scope in (None, "company")
        and (wanted.knowledge.scope or was.audience) != "personal"
        and was.knowledge_scope != "company"
    ):
        keep("knowledge", "scope")
    for key in _triggers_beyond(was, wanted, own_places):
        keep(key)
    for key, part in _loosened_limits(was, wanted, rules, untouched):
        keep(key, part)
    borrowed = []
    for name in {**was.tools, **wanted.tools}:
        group = rules.settings.server_of(name) or (tools[name].group if name in tools else "")
        is_offered = was.audience == "personal" and not rules.offers.keys().isdisjoint((name, group))
        borrows = not _is_for_members(name) and (name in was.borrowed or (name not in was.tools and is_offered))
        if not (borrows or _may_regrant(name, group, was, wanted, tools.get(name), untouched)):
            keep("tools", name)
        borrowed += [name] * (borrows and name in wanted.tools)
    return fields | {"borrowed": borrowed}, refused


def _triggers_beyond(was: Definition, wanted: Definition, own_places: Sequence[str]) -> list[str]:
    """An owner's trigger acts for the owner, in a chat of theirs, and carries off nobody else's words."""

    def is_another(aim: Aim | None) -> bool:
        return aim is not None and was.aim_of(aim)[0] not in own_places

    known, found = [aim for _, aim in was.aims()], []
    for (key, *_), aim in wanted.aims():
        who, to = was.aim_of(aim)
        if aim not in known and not (who in own_places and to in (*own_places, *was.channels)):
            found.append(str(key))
    # Alive mode has every event act for its own person, whoever the event was set up for.
    if was.alive != wanted.alive and (was.automations or was.email or is_another(was.webhook)):
        found.append("alive")
    if was.webhook != wanted.webhook and (was.automations or is_another(was.alive)):
        found.append("webhook")
    sends = (wanted.outputs.webhook, wanted.outputs.secret) != (was.outputs.webhook, was.outputs.secret)
    found += ["outputs"] * (sends or (was.outputs != wanted.outputs and was.audience != "personal"))
    return [key for key in dict.fromkeys(found) if key not in ADMINS_ONLY]


def _is_for_members(tool: str) -> bool:
    return tool in MEMBERS_TOOLS or tool.startswith(TOOL_PREFIX)


def _may_regrant(
    name: str, group: str, was: Definition, wanted: Definition, tool: Tool | None, untouched: bool
) -> bool:
    old, new = was.tools.get(name), wanted.tools.get(name)
    if old == new or new == "deny":
        return True
    if _is_for_members(name) and (untouched or (old or was.tools.get(group)) in (None, "allow", "default")):
        return True
    # Without its own grant a tool may fall back on a wider one, or be added again with none of its limits.
    falls_back = name in BUILTIN_TOOLS or (group != name and group in wanted.tools)
    return (
        old is not None
        and _is_stricter(new, old, tool)
        and not (new is None and (falls_back or old == "deny") and old != "allow")
    )


def _loosened_limits(was: Definition, wanted: Definition, rules: Rules, own: bool) -> list[tuple[str, str]]:
    limits, found = rules.settings.limits, []
    for key, part, default in (
        ("budget", "usd", limits.run_usd),
        ("budget", "tokens", math.inf),
        ("budget", "day_usd", math.inf),
        ("budget", "month_usd", math.inf),
        ("bounds", "usd", limits.ask_usd),
    ):
        old, new = (getattr(getattr(each, key), part) or default for each in (was, wanted))
        found += [(key, part)] * (new > (max(old, default) if own else old))
    switches = ("irreversible", "spending")
    return found + [("bounds", part) for part in switches if getattr(was.bounds, part) > getattr(wanted.bounds, part)]


def _is_stricter(new: str | None, old: str | None, tool: Tool | None) -> bool:
    def strictness(grant: str | None) -> int:
        if grant == "default" and tool and tool.weighed and not tool.writes:
            return 1  # Whether it writes depends on the call.
        grant = ("ask" if tool is None or tool.writes else "allow") if grant == "default" else grant or "deny"
        return 1 if grant.startswith(ASK_IF) else {"allow": 0, "ask": 2, "deny": 3}[grant]

    return strictness(new) > strictness(old) or strictness(new) == strictness(old) != 1
