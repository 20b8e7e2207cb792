"""Each agent's secret URL."""

import asyncio
import contextlib
import hashlib
import hmac
import secrets
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import Agent
from chatagents.domain.text import one_line, storable
from chatagents.orchestrator.core import Core
from chatagents.orchestrator.staff import HOOKS
from chatagents.store import entries
from chatagents.store.transaction import Tx
from chatagents.triggers.automations import Automations
from chatagents.triggers.starting import BlockedError, FloodError

if TYPE_CHECKING:
    from aiohttp import web

PATH, LARGEST = "/hooks", 100_000
ALERT, LISTEN_AGAIN_AFTER = "webhooks", 60
_KEY_HEADERS = ("Idempotency-Key", "webhook-id", "X-GitHub-Delivery")

Receiving = Callable[
    [str, Callable[["web.Request"], Awaitable["web.StreamResponse"]]], AbstractAsyncContextManager[None]
]


def _name(agent: Agent) -> str:
    """A URL acts for one person, so it ends when the webhook is given to another."""
    assert agent.webhook
    return f"{agent.id} {agent.aim_of(agent.webhook)[0]}"


def _token(core: Core, tx: Tx, agent: Agent) -> str | None:
    return core.vault.open(entries.get(tx, HOOKS, _name(agent)) or "")


def follow_definition(tx: Tx, agent: Agent) -> None:
    for name in entries.of_kind(tx, HOOKS) if agent.version > 1 else ():
        if name.startswith(f"{agent.id} ") and not (agent.webhook and name == _name(agent)):
            entries.drop(tx, HOOKS, name)


def url_of(core: Core, tx: Tx, agent: Agent, *, rotate: bool = False) -> str:
    if rotate or not (token := _token(core, tx, agent)):
        token = f"hook_{agent.id}_{secrets.token_hex(24)}"
        entries.put(tx, HOOKS, _name(agent), core.vault.seal(token))
    return core.roster.rules.settings.http.url(f"{PATH}/{token}")


def take(automations: Automations, tx: Tx, agent: Agent, text: str, body: Any, key: str, subject: str = "") -> str:
    """Raises BlockedError."""
    assert agent.webhook
    takers = automations.takers(tx, agent, agent.webhook, {"body": body})
    digest = hashlib.blake2b(storable(key).encode(), digest_size=16).hexdigest()
    queued = automations.hand_in(tx, takers, f"webhook:{digest}", f"A webhook call:\n{text}", subject)
    return "accepted" if queued else "duplicate" if takers else "ignored"


class Webhooks:
    def __init__(self, core: Core, automations: Automations, receiving: Receiving) -> None:
        self._core, self._automations, self._receiving = core, automations, receiving

    async def serve(self) -> None:
        """The port is open only while some agent has a webhook."""
        core, changed = self._core, self._core.roster.watch()

        async def until(wanted: bool) -> None:
            while any(agent.webhook for agent in core.roster.specialists) != wanted:
                await changed.wait()
                changed.clear()

        while True:
            await until(True)
            try:
                async with self._receiving(PATH, self._handle):
                    await core.database.insist(partial(core.runtime.alerts.clear, key=ALERT))
                    await until(False)
            except SetupError as error:
                text = f"Webhooks are not being received. {error}"
                await core.database.insist(partial(core.runtime.alerts.sound, key=ALERT, text=text))
                await core.database.clock.wait(asyncio.Event(), core.database.clock.now() + LISTEN_AGAIN_AFTER)

    async def _handle(self, request: "web.Request") -> "web.StreamResponse":
        from aiohttp import web

        def refuse(status: int, why: str, headers: Mapping[str, str] | None = None) -> web.Response:
            return web.json_response({"error": why}, status=status, headers=headers)

        core, token = self._core, request.path.removeprefix(f"{PATH}/")
        number = token.removeprefix("hook_").partition("_")[0][:15]
        agent = core.roster.by_id.get(int(number)) if number.isdecimal() else None
        known = await core.database.read(partial(_token, core, agent=agent)) if agent and agent.webhook else None
        if not (agent and known and hmac.compare_digest(known.encode(), storable(token).encode())):
            return refuse(404, "There is no such webhook.")
        try:
            text = storable(await request.clone(client_max_size=LARGEST).text())
        except web.HTTPRequestEntityTooLarge:
            return refuse(413, f"A body has up to {LARGEST:,} bytes.")
        except (UnicodeError, LookupError):
            return refuse(415, "Send text, in UTF-8 or the charset that Content-Type names.")
        body: Any = text
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            body = msgspec.json.decode(text.removeprefix("\ufeff"))
        key = next(filter(None, map(request.headers.get, _KEY_HEADERS)), None) or uuid.uuid4().hex
        subject = one_line(storable(request.query.get("key", "")), 100)
        try:
            state = await core.database.write(lambda tx: take(self._automations, tx, agent, text, body, key, subject))
        except FloodError:
            return refuse(429, "Too many calls. Try again in a minute.", {"Retry-After": "60"})
        except BlockedError:
            return refuse(409, "The agent takes no events now. Its owner can see why with /webhook.")
        return web.json_response({"status": state}, status=202 if state == "accepted" else 200)
