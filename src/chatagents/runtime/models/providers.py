"""Which models an agent uses, in which order, and the connections to them."""

import asyncio
import re
from collections.abc import Callable, Iterable
from pathlib import PurePath

from chatagents.domain.agent import Agent
from chatagents.domain.fields import TIERS
from chatagents.runtime.models.facts import FactBook
from chatagents.runtime.models.interface import Connection, ModelError
from chatagents.settings.presets import PRESETS
from chatagents.settings.rules import Rules
from chatagents.settings.schema import Provider, Settings
from chatagents.store.database import Database

REST_AFTER_FAILURE = 30
_NOT_FOR_CHAT = re.compile(
    "embed|rerank|whisper|tts|moderation|dall-e|image|audio|realtime|transcribe|sora|veo|babbage|davinci", re.IGNORECASE
)


def connect(name: str, provider: Provider) -> Connection:
    """Call this off the event loop: it imports the client, and may load a whole model."""
    if provider.preset == "embedded":
        from chatagents.runtime.models.embedded import Embedded

        return Embedded(name, provider)
    if provider.speaks_responses:
        from chatagents.runtime.models.responses import Responses

        return Responses(name, provider)
    from chatagents.runtime.models.chat_completions import ChatCompletions

    return ChatCompletions(name, provider)


async def chat_models(connection: Connection) -> list[str]:
    return [name for name in await connection.model_names() if not _NOT_FOR_CHAT.search(name)]


def models_of(settings: Settings, agent: Agent) -> list[str]:
    """Empty when no model is named anywhere, and the first provider has to be asked for one."""
    models = [agent.model] if agent.model else tier_models(settings, agent.tier)
    named = dict.fromkeys(model for model in (*models, agent.fallback) if model)
    return [model for model in named if model.partition("/")[0] in settings.providers]


def tier_models(settings: Settings, tier: str) -> list[str]:
    if chains := {TIERS.index(name): chain for name, chain in settings.tiers.items() if chain}:
        # Of two tiers equally near, the better one stands in.
        return list(chains[min(chains, key=lambda rank: (abs(rank - TIERS.index(tier)), rank))])
    for name, provider in list(settings.providers.items())[:1]:
        if model := default_model(provider, tier):
            return [f"{name}/{model}"]
    return []


def default_model(provider: Provider, tier: str = "high") -> str | None:
    usual = PRESETS[provider.preset].models if provider.preset else {}
    from_file = "-".join(PurePath(provider.gguf).stem.split())
    return next(iter(provider.models), None) or usual.get(tier) or usual.get("high") or from_file or None


class Providers:
    def __init__(self, rules: Callable[[], Rules], database: Database) -> None:
        self._rules, self._clock = rules, database.clock
        self.facts = FactBook(rules, database)
        # One that was replaced stays open, for the calls that it is still serving.
        self._connections: dict[tuple[str, str, str, str | None], asyncio.Task[Connection]] = {}
        self._failed_at: dict[str, float] = {}
        self._blind_until: dict[str, float] = {}
        self._discovered: dict[str, list[str]] = {}

    @property
    def _settings(self) -> Settings:
        return self._rules().settings

    async def warm_up(self, agents: Iterable[Agent]) -> None:
        """Start the slow loading before the first message needs it. Waits only for what can fail."""
        models = {model for agent in agents if agent.status == "active" for model in models_of(self._settings, agent)}
        self.facts.prepare(models)
        for name in {model.partition("/")[0] for model in models}:
            connecting = self._connecting(name)
            if self._settings.providers[name].preset == "embedded":
                await connecting

    async def chain(self, agent: Agent) -> list[str]:
        """The models to try. One that has just failed goes to the back."""
        models = models_of(self._settings, agent) or await self._discover()
        rested_by = self._clock.now() - REST_AFTER_FAILURE
        return sorted(models, key=lambda model: self._failed_at.get(model, 0) > rested_by)

    def note_failure(self, model: str) -> None:
        self._failed_at[model] = self._clock.now()

    def may_see(self, model: str) -> bool:
        """True unless the settings say otherwise, or it has lately refused an image."""
        stated = self._rules().facts(model).vision
        return self._clock.now() > self._blind_until.get(model, 0) if stated is None else stated

    def note_blind(self, model: str) -> None:
        self._blind_until[model] = self._clock.now() + 3600

    async def window(self, model: str) -> int | None:
        provider, _, name = model.partition("/")
        return (await self.facts.of(model)).window or await (await self.connection(provider)).window(name)

    async def connection(self, provider: str) -> Connection:
        return await asyncio.shield(self._connecting(provider))

    async def close(self) -> None:
        await self.facts.close()
        for connection in await asyncio.gather(*self._connections.values(), return_exceptions=True):
            if not isinstance(connection, BaseException):
                await connection.close()

    def _connecting(self, name: str) -> asyncio.Task[Connection]:
        if (provider := self._settings.providers.get(name)) is None:
            raise ModelError("refused", f"the provider {name} was removed")
        if (key := (name, provider.base_url, provider.api_key, provider.api)) not in self._connections:
            self._connections[key] = asyncio.create_task(asyncio.to_thread(connect, name, provider))
        return self._connections[key]

    async def _discover(self) -> list[str]:
        for name, provider in list(self._settings.providers.items())[:1]:
            if not self._discovered.get(key := f"{name} {provider.base_url}"):
                self._discovered[key] = [f"{name}/{each}" for each in await chat_models(await self.connection(name))][
                    :1
                ]
            if not self._discovered[key]:
                raise ModelError("refused", f"provider {name} lists no chat model; name one under `tiers`")
            return self._discovered[key]
        return []
