"""Every tool that there is, and which of them a run is offered."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import aiohttp

from chatagents.domain.tool_names import FILES, ROUTING_TOOLS, SPEAKING_TOOLS
from chatagents.runtime.permissions import Permission, permission
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.actions import action_tool
from chatagents.runtime.tools.tool import Tool, takes
from chatagents.settings.rules import Rules


class Source(Protocol):
    """Tools that come and go."""

    async def prepare(self, run: Run, stage: Stage) -> None:
        """Find out what it has for this run, without holding that up for long."""

    def tools(self, run: Run | None) -> Iterable[Tool]:
        """Those for a run, or all that are known."""


class Toolbox:
    def __init__(
        self,
        builtin: Iterable[Tool],
        sources: Sequence[Source],
        rules: Callable[[], Rules],
        session: aiohttp.ClientSession,
    ) -> None:
        self._builtin, self._sources, self._rules, self._session = list(builtin), sources, rules, session
        self._self_implied = [tool for tool in self._builtin if tool.implied_by]
        self._indexed: tuple[Rules | None, Mapping[str, Sequence[Tool]]] = None, {}

    @property
    def tools(self) -> Mapping[str, Tool]:
        fixed = (tool for tools in self._by_grant().values() for tool in tools)
        return {
            tool.name: tool for tool in (*fixed, *(each for source in self._sources for each in source.tools(None)))
        }

    @property
    def grantable(self) -> Mapping[str, Tool]:
        """The tools, and a stand-in for each group of them that one grant covers."""
        tools = self.tools
        like = replace(tools["write_file"], group="", schema=takes())
        servers = {
            name: replace(
                like,
                name=name,
                description=f"Every tool of the server {name}.",
                keeps_notes=False,
                connection=server,
                public=server.public,
            )
            for name, server in self._rules().settings.mcp.items()
        }
        return {
            FILES: replace(like, name=FILES, description="List, read, write and delete the files in its own folder."),
            **servers,
            **tools,
        }

    async def prepare(self, run: Run, stage: Stage) -> None:
        for source in () if run.assignment.muted else self._sources:
            await source.prepare(run, stage)

    def offered(self, run: Run, stage: Stage) -> dict[str, Tool]:
        offered = {}
        for tool in () if run.assignment.muted else self._candidates(run, stage):
            permitted = tool.name not in offered and self.permission(run, stage, tool).level != "deny"
            permitted &= not (tool.name in SPEAKING_TOOLS and run.top.assignment.is_quiet)
            if permitted and (shaped := tool.shaped(tool, run, stage) if tool.shaped else tool):
                offered[tool.name] = shaped
        return offered | {tool.name: tool for tool in stage.routing_tools(run)}

    def permission(self, run: Run, stage: Stage, tool: Tool, *, implied: bool = False) -> Permission:
        if tool.name in ROUTING_TOOLS:
            return Permission("allow", "routing offers it")
        implied |= tool.name in run.agent.step_tools or tool.name in stage.implied_tools(run)
        return permission(self._rules(), stage.current(run.agent), tool, implied=implied, exposed=stage.is_exposed(run))

    def _candidates(self, run: Run, stage: Stage) -> Iterable[Tool]:
        agent, by_grant = stage.current(run.agent), self._by_grant()
        for name in (*agent.tools, *sorted(run.agent.step_tools), *stage.implied_tools(run)):
            yield from by_grant.get(name, ())
        yield from (tool for tool in self._self_implied if tool.implied_by and tool.implied_by(agent))
        for source in self._sources:
            yield from source.tools(run)

    def _by_grant(self) -> Mapping[str, Sequence[Tool]]:
        indexed_for, by_grant = self._indexed
        if indexed_for is not (rules := self._rules()):
            index = defaultdict(list)
            for tool in (*self._builtin, *(action_tool(name, rules, self._session) for name in rules.settings.actions)):
                for name in tool.names:
                    index[name].append(tool)
            self._indexed = rules, (by_grant := dict(index))
        return by_grant
