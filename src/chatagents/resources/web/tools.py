"""`fetch_url` and `http_request`."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from chatagents.domain.secrets import REFERENCE
from chatagents.resources.web.client import PATIENCE, WebClient
from chatagents.runtime import privacy
from chatagents.runtime.run import Run
from chatagents.runtime.stage import Stage
from chatagents.runtime.tools.actions import INCONCLUSIVE, start_of
from chatagents.runtime.tools.tool import TEXT, Tool, ToolError, UnknownOutcomeError, Use, part_of, takes
from chatagents.settings.rules import Rules

_URL = TEXT | {"maxLength": 4000}
# With these a request could be steered to another site on the same server, or get back a secret in pieces.
_NOT_THE_MODELS = (
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "range",
    "proxy-authorization",
)


def web_tools(web: WebClient, rules: Callable[[], Rules]) -> list[Tool]:
    async def fetch(use: Use) -> str:
        text, from_inside = await web.read(use.arguments["url"])
        if from_inside:
            use.run.private_calls.add(use.call)
        return part_of(text, use.arguments.get("start", 0))

    async def weigh_fetching(tool: Tool, use: Use) -> Tool:
        leaks = privacy.has_read_private(use.run) and privacy.is_composed(use.run, use.arguments["url"])
        return replace(tool, warning=privacy.WARNING * leaks)

    async def request(use: Use) -> str:
        given, url = use.arguments, web.guard.checked(use.arguments["url"])
        headers = {name: rules().revealed(value, str(url)) for name, value in given.get("headers", {}).items()}
        if not isinstance(body := given.get("body", ""), str):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        headers |= {"Idempotency-Key": use.idempotency_key} if given["method"] != "GET" else {}
        async with web.request(given["method"], url, headers, body.encode() or None) as response:
            text = await start_of(response)
        if given["method"] != "GET" and response.status in INCONCLUSIVE:
            raise UnknownOutcomeError(f"HTTP {response.status}")
        moved = f" to {response.headers['Location']}, which was not followed" if "Location" in response.headers else ""
        if response.status >= 400:
            raise ToolError(f"HTTP {response.status}\n{text}")
        return f"HTTP {response.status}{moved * (response.status >= 300)}\n{text}"

    async def weigh_request(tool: Tool, use: Use) -> Tool:
        given, url = use.arguments, web.guard.checked(use.arguments["url"])
        if REFERENCE.search(f"{given['url']} {given.get('body')}"):
            raise ToolError("A secret can go only in a header.")
        for name, value in given.get("headers", {}).items():
            if (
                name.lower() in _NOT_THE_MODELS
                or not re.fullmatch(r"[\w-]+", name, re.ASCII)
                or not value.isprintable()
            ):
                raise ToolError(f"The header {name} cannot be set to that.")
            for secret in map(str.lower, REFERENCE.findall(value)):
                if (
                    problem := rules().why_not(secret, str(url))
                    if secret in use.agent.secrets
                    else f"you have no secret {secret}"
                ):
                    raise ToolError(f"Refused: {problem}.")
        says_more = given.get("body") or any(
            not re.fullmatch(r"(Bearer |Basic |Token )?", REFERENCE.sub("", each))
            for each in given.get("headers", {}).values()
        )
        leaks = privacy.has_read_private(use.run) and bool(says_more or privacy.is_composed(use.run, given["url"]))
        return replace(
            tool,
            writes=given["method"] != "GET",
            irreversible=given["method"] == "DELETE",
            warning=privacy.WARNING * leaks,
        )

    def with_its_secrets(tool: Tool, run: Run, stage: Stage) -> Tool:
        known = {name: rules().secrets[name] for name in stage.current(run.agent).secrets if name in rules().secrets}
        listing = "; ".join(f"${{secret:{name}}} for {', '.join(secret.hosts)}" for name, secret in known.items())
        return replace(tool, description=f"{tool.description} In a header you can write {listing}.") if known else tool

    sending = takes(
        method={"type": "string", "enum": ["GET", "POST", "PUT", "PATCH", "DELETE"], "default": "GET"},
        url=_URL,
        headers={"type": "object", "additionalProperties": {"type": "string"}},
        body={"description": "Text, or JSON"},
        optional=("method", "headers", "body"),
    )
    fetching = takes(url=_URL, start={"type": "integer", "minimum": 0}, optional=("start",))
    return [
        Tool(
            "fetch_url",
            "Read a web page or a document as text.",
            fetching,
            fetch,
            public=False,
            timeout=2 * PATIENCE,
            weighed=weigh_fetching,
        ),
        Tool(
            "http_request",
            "Make an HTTP request to an API.",
            sending,
            request,
            public=False,
            private=True,
            timeout=PATIENCE + 5,
            shaped=with_its_secrets,
            weighed=weigh_request,
        ),
    ]
