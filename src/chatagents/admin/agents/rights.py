"""What someone who is not an admin may change in an agent. Every way of changing one passes through here."""

import math
from collections.abc import Mapping

from chatagents.domain.agent import ASK_IF, Definition
from chatagents.runtime.tools.tool import Tool
from chatagents.settings.rules import Rules
from chatagents.settings.schema import BUILTIN_TOOLS
from chatagents.store.agents import Fields

ADMINS_ONLY = ("owner", "visibility", "team", "channels", "secrets", "bot", "allowed", "barred")


def within_an_owners_rights(
    was: Definition, wanted: Definition, rules: Rules, tools: Mapping[str, Tool]
) -> tuple[Fields, list[str]]:
    """`wanted`, with `was` kept wherever the change takes an admin; and the names of those places."""
    before, fields, refused = was.fields(), wanted.fields(), []
    # On an agent that is theirs alone and has nothing from an admin, every limit is one that they set themselves.
    own = was.audience == "personal" and all(tool in (*BUILTIN_TOOLS, *was.borrowed) for tool in was.tools)

    def keep(key: str, part: str = "") -> None:
        refused.append(f"{key}.{part}" if part else key)
        old, new = (before.get(key, {}), fields.setdefault(key, {})) if part else (before, fields)
        new.pop(part or key, None)
        new.update({name: value for name, value in old.items() if name == (part or key)})

    for key in ADMINS_ONLY:
        if getattr(was, key) != getattr(wanted, key):
            keep(key)
    if not (own or was.role in (wanted.role, "worker") or wanted.role == "none"):
        keep("role")
    for key in ("approvers", "escalate_to"):
        if getattr(was, key) not in ((), getattr(wanted, key)) and not own:
            keep(key)
    for key, part in _loosened_limits(was, wanted, rules, own):
        keep(key, part)
    borrowed = []
    for name in {**was.tools, **wanted.tools}:
        old, new = was.tools.get(name), wanted.tools.get(name)
        borrows = name in was.borrowed or (old is None and name in rules.offers and was.audience == "personal")
        free = borrows or (name in BUILTIN_TOOLS and (was.audience == "personal" or old in (None, "allow", "default")))
        # Dropping a built-in tool's limit would let it be added again without.
        if not (free or old == new or (_is_stricter(new, old, tools.get(name)) and (new or name not in BUILTIN_TOOLS))):
            keep("tools", name)
        borrowed += [name] if borrows and new and name not in BUILTIN_TOOLS else []
    return fields | {"borrowed": borrowed}, refused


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
        grant = ("ask" if tool is None or tool.writes else "allow") if grant == "default" else grant or "deny"
        return 1 if grant.startswith(ASK_IF) else {"allow": 0, "ask": 2, "deny": 3}[grant]

    return strictness(new) > strictness(old) or strictness(new) == strictness(old) != 1
