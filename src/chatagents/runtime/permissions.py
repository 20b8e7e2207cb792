"""Which tools a run is offered, and which of them ask first. Asked again whenever one is called."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

import aiohttp

from chatagents.domain.agent import ASK_IF, Agent
from chatagents.domain.conditions import may_hold
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.actions import action_tool
from chatagents.runtime.tools.delegate import Advance, delegate_tool
from chatagents.runtime.tools.tool import Tool
from chatagents.settings.rules import READS, WRITES, Rules


@dataclass(frozen=True)
class Permission:
    level: Literal["allow", "ask", "deny"]
    reason: str
    conditions: tuple[str, ...] = ()
    """It asks only when one of these holds."""

    def asks(self, arguments: Mapping[str, Any]) -> bool:
        return self.level == "ask" and (
            not self.conditions or any(may_hold(each, arguments) for each in self.conditions)
        )


@dataclass(frozen=True)
class Offered:
    tool: Tool
    permission: Permission


def permission(rules: Rules, agent: Agent, tool: Tool, *, implied: bool = False, exposed: bool = False) -> Permission:
    """An `implied` tool needs no grant. `exposed` means that guests or people from outside can read."""
    grant = agent.tools.get(tool.name, "allow" if implied else None)
    if refusal := _refusal(rules, agent, tool, grant, exposed):
        return Permission("deny", refusal)
    if tool.irreversible and agent.bounds.irreversible:
        return Permission("ask", "it cannot be undone")
    if grant == "ask" or (grant == "default" and tool.writes):
        return Permission("ask", "its grant says so" if grant == "ask" else "writes ask unless they are allowed")
    offered = offer.grant if (offer := rules.offers.get(tool.name)) else "allow"
    if offered == "ask":
        return Permission("ask", "it is offered to members on that condition")
    if conditions := tuple(each.removeprefix(ASK_IF) for each in {grant, offered} if each and each.startswith(ASK_IF)):
        return Permission("ask", "otherwise it is allowed", tuple(sorted(conditions)))
    return Permission("allow", "it is granted" if tool.name in agent.tools else "it needs no grant")


def _refusal(rules: Rules, agent: Agent, tool: Tool, grant: str | None, exposed: bool) -> str | None:
    borrowed = tool.name in agent.borrowed
    if tool.name in rules.switched_off:
        return "it is switched off for everyone"
    if grant in (None, "deny"):
        return "its grant says so" if grant else "it is not granted"
    if borrowed and tool.name not in rules.offers:
        return "it is no longer offered to members"
    if not role_permits(rules.roles.get(agent.role, ()), tool):
        return f"the role {agent.role} does not permit it"
    if exposed and not tool.public:
        return "outsiders can read here, and it is not public"
    for secret in tool.secrets:
        if not (borrowed or secret in agent.secrets):  # An offer covers the secrets that this one tool needs.
            return f"it needs the secret {secret}, which is not granted"
        if problem := rules.why_not(secret, tool.url):
            return problem
    return None


def role_permits(permissions: Iterable[str], tool: Tool) -> bool:
    kind = WRITES if tool.writes else READS
    return any(each == kind if each in (READS, WRITES) else fnmatchcase(tool.name, each) for each in permissions)


class Toolbox:
    def __init__(
        self, builtin: Iterable[Tool], advance: Advance, rules: Callable[[], Rules], session: aiohttp.ClientSession
    ) -> None:
        self._builtin = {tool.name: tool for tool in (*builtin, delegate_tool((), advance))}
        self._advance, self._rules, self._session = advance, rules, session
        self._made: tuple[Rules | None, Mapping[str, Tool]] = None, {}

    @property
    def tools(self) -> Mapping[str, Tool]:
        made_for, tools = self._made
        if made_for is not (rules := self._rules()):
            actions = {name: action_tool(name, rules, self._session) for name in rules.settings.actions}
            self._made = rules, (tools := self._builtin | actions)
        return tools

    def offered(self, run: Run, stage: Stage) -> dict[str, Offered]:
        agent, rules, implied, offered = stage.current(run.agent), self._rules(), stage.implied_tools(run), {}
        for name in () if run.assignment.muted else dict.fromkeys([*agent.tools, *implied]):
            if tool := self._delegate(run, stage) if name == "delegate" else self.tools.get(name):
                found = permission(rules, agent, tool, implied=name in implied, exposed=stage.is_exposed(run))
                if found.level != "deny":
                    offered[name] = Offered(tool, found)
        return offered | {tool.name: Offered(tool, Permission("allow", "")) for tool in stage.routing_tools(run)}

    def _delegate(self, run: Run, stage: Stage) -> Tool | None:
        at_work = [each.agent.id for each in run.lineage()]
        if len(at_work) > self._rules().settings.limits.delegation_depth:
            return None
        reports = [agent for agent in stage.reports(run) if agent.id not in at_work]
        return delegate_tool(reports, self._advance) if reports else None
