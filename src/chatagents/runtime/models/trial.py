"""Tries a model the way an agent will use it: a tool call, and its result going back."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_call

from chatagents.domain.agent import Agent
from chatagents.domain.findings import Finding
from chatagents.runtime.arguments import parsed
from chatagents.runtime.models.interface import Connection, Heard, Json, ModelError, ModelRequest, Spoken
from chatagents.runtime.models.providers import connect
from chatagents.runtime.tools.tool import TEXT, takes
from chatagents.settings.presets import PRESETS
from chatagents.settings.schema import Provider


@dataclass(frozen=True)
class _Spec:
    name: str
    description: str
    schema: Json


_REQUEST = ModelRequest(
    Agent(id=0, slug="trial", version=0, briefing="-"),
    "You look up orders. Always use the tool.",
    [Heard("Look up order A17.")],
    [_Spec("find_order", "Look up an order by its number", takes(order=TEXT))],
    max_output=2000,
)
_FIXES = {
    "enable-auto-tool-choice": "Start vLLM with --enable-auto-tool-choice and a --tool-call-parser.",
    "--jinja": "Start llama-server with --jinja.",
    "does not support tools|support tool use": "Choose a model that supports tools.",
    "/v1/responses": "Set `api: responses` for this provider.",
    "insufficient_quota|credit|HTTP 402": "Add credit to the account.",
    "HTTP 404": "Check the model's name and the provider's base_url; `chatagents init` lists its models.",
    "HTTP 429": "Wait, or raise the account's rate limit.",
    "HTTP 5": "The provider is in trouble: try again later, and add a second model to the tier.",
}


@contextlib.asynccontextmanager
async def connected(name: str, provider: Provider) -> AsyncIterator[Connection]:
    connection = await asyncio.to_thread(connect, name, provider)
    try:
        yield connection
    finally:
        await connection.close()


def explain(error: ModelError, provider: Provider) -> str:
    variable = PRESETS[provider.preset].key_variable if provider.preset else ""
    general = {
        "balance": "Add credit to the account.",
        "credentials": f"Check the key{variable and ' in '}{variable}.",
        "unavailable": f"Check that {provider.base_url} is right and that the server is running.",
    }.get("" if provider.preset == "embedded" else error.trouble, "Choose another model, or check its settings.")
    return f"{error}. {next((fix for sign, fix in _FIXES.items() if re.search(sign, str(error))), general)}"


async def try_model(connection: Connection, provider: Provider, model: str) -> Finding:
    """`model` is provider/name."""
    name = model.partition("/")[2]
    try:
        done = await connection.complete(name, _REQUEST, lambda draft: None)
        if not any("A17" in str(parsed(call.arguments)) for call in done.calls):
            fix = "Choose a model that supports tools"
            if provider.preset == "embedded":
                fix += ", or set `chat_template` to a template that shows them to this one"
            return Finding("failure", f"{model} answers, but did not call the tool as asked. {fix}.")
        calls = tuple(replace_call(call, id=call.id or f"call{number}") for number, call in enumerate(done.calls))
        exchange = Spoken(done.text, calls, ("Shipped.",) * len(calls), model, done.echo)
        await connection.complete(name, replace(_REQUEST, lines=[*_REQUEST.lines, exchange]), lambda draft: None)
    except ModelError as error:
        return Finding("failure", f"{model} failed: {explain(error, provider)}")
    return Finding("ok", f"{model} made a tool call and took its result.")
