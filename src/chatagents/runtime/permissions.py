"""May this agent call this tool, and must it ask first? Asked when tools are offered, and again at every call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from chatagents.domain.agent import ASK_IF, Agent
from chatagents.domain.conditions import may_hold
from chatagents.domain.workflow import TOOL_PREFIX
from chatagents.runtime.tools.tool import Tool
from chatagents.settings.rules import READS, WRITES, Rules


@dataclass(frozen=True)
class Permission:
    level: Literal["allow", "ask", "deny"]
    reason: str
    conditions: tuple[str, ...] = ()
    """It asks only when one of these holds."""

    def asks(self, arguments: Mapping[str, Any]) -> bool:
        holds = (may_hold(each, arguments) for each in self.conditions)
        return self.level == "ask" and (not self.conditions or any(holds))


def permission(rules: Rules, agent: Agent, tool: Tool, *, implied: bool = False, exposed: bool = False) -> Permission:
    """An `implied` tool needs no grant. `exposed` means that guests or people from outside can read."""
    granted_as = next((name for name in tool.names if name in agent.tools), None)
    implied |= bool(tool.implied_by and tool.implied_by(agent)) or tool.name in agent.step_tools
    grant = agent.tools[granted_as] if granted_as else "default" if implied else None
    if refusal := _refusal(rules, agent, tool, grant, granted_as, exposed):
        return Permission("deny", refusal)
    if tool.irreversible and agent.bounds.irreversible:
        return Permission("ask", "it cannot be undone")
    if grant == "ask" or (grant == "default" and tool.writes and not tool.keeps_notes):
        return Permission("ask", "its grant says so" if grant == "ask" else "writes ask unless they are allowed")
    offered = {rules.offers[name].grant for name in tool.names if name in rules.offers}
    if "ask" in offered or ("default" in offered and tool.writes):
        return Permission("ask", "it is offered to members on that condition")
    if conditions := sorted(each.removeprefix(ASK_IF) for each in {grant or "", *offered} if each.startswith(ASK_IF)):
        return Permission("ask", "otherwise it is allowed", tuple(conditions))
    return Permission("allow", "it is granted" if granted_as else "it needs no grant")


def _refusal(
    rules: Rules, agent: Agent, tool: Tool, grant: str | None, granted_as: str | None, exposed: bool
) -> str | None:
    borrowed = granted_as in agent.borrowed
    if not rules.switched_off.isdisjoint(tool.names):
        return "it is switched off for everyone"
    if grant in (None, "deny"):
        return "its grant says so" if grant else "it is not granted"
    if tool.connection and (granted_as or "").startswith(TOOL_PREFIX):  # Any owner can grant such a name.
        return f"names that begin with {TOOL_PREFIX} are kept for workflows"
    if borrowed and rules.offers.keys().isdisjoint(tool.names):
        return "it is no longer offered to members"
    if not role_permits(rules.roles.get(agent.role, ()), tool):
        return f"the role {agent.role} does not permit it"
    if exposed and not tool.public and rules.public_tools.isdisjoint(tool.names):
        return "outsiders can read here, and it is not public"
    for secret in tool.connection.secrets if tool.connection else ():
        if not (borrowed or secret in agent.secrets):  # An offer covers the secrets that this one tool needs.
            return f"it needs the secret {secret}, which is not granted"
        if tool.connection and (problem := rules.why_not(secret, tool.connection.address)):
            return problem
    return None


def role_permits(permissions: Iterable[str], tool: Tool) -> bool:
    kind = WRITES if tool.writes else READS
    return any(
        each == kind if each in (READS, WRITES) else any(fnmatchcase(name, each) for name in tool.names)
        for each in permissions
    )
