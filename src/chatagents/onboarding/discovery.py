"""Finds a model when the settings and the environment name none."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence

import aiohttp

from chatagents.admin.definitions import check_files
from chatagents.domain.adapter import SetupError
from chatagents.domain.agent import Agent
from chatagents.domain.findings import Finding
from chatagents.onboarding import gguf
from chatagents.onboarding.dialogue import Dialogue
from chatagents.runtime.models.providers import models_of, tier_models
from chatagents.settings.load import Setup, with_preset
from chatagents.settings.presets import DEFAULT_GGUF, ollama_url
from chatagents.settings.schema import Provider, Settings

NO_MODEL = (
    "No model is set up, so only workflows such as /standup can answer yet. Use /connect in the chat, "
    "run `chatagents init`, or put OPENAI_API_KEY in .env."
)
MOST_OLLAMA_MODELS = 30


def provider_from(name: str, fields: dict[str, object], setup: Setup) -> Provider:
    return Provider.model_validate(with_preset(name, fields, setup.environment))


def ollama_models(setup: Setup, base_url: str | None = None) -> list[str] | None:
    """Those that call tools and stay on this machine, newest first. None if Ollama is not running."""
    root = (base_url or ollama_url(setup.environment.get("OLLAMA_HOST"))).rstrip("/").removesuffix("/v1")

    async def ask() -> list[str]:
        able = []
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(5, connect=0.5), raise_for_status=True
        ) as session:
            async with session.get(f"{root}/api/tags") as listing:
                models = (await listing.json())["models"] or []
            for name in [model["name"] for model in models if not model.get("remote_host")][:MOST_OLLAMA_MODELS]:
                async with session.post(f"{root}/api/show", json={"model": name}, raise_for_status=False) as shown:
                    if "tools" in (await shown.json()).get("capabilities", ()):
                        able.append(name)
        return able

    with contextlib.suppress(aiohttp.ClientError, TimeoutError, LookupError, TypeError, ValueError):
        return asyncio.run(ask())
    return None


def with_a_model(setup: Setup, dialogue: Dialogue) -> Setup:
    """The set-up with a provider if one can be found or is agreed to, and its model files at hand."""
    if not setup.settings.providers and not _connected_in_chat(setup):
        setup = setup.with_settings(providers=find_provider(setup, dialogue))
    providers, (rules, agents) = setup.settings.providers, check_files(setup)
    used = in_use(rules.settings, agents).keys() & providers.keys()
    return setup.with_settings(providers=providers | {name: at_hand(providers[name]) for name in used})


def _connected_in_chat(setup: Setup) -> bool:
    """Whether every model in use is at a provider that was added with /connect."""
    rules, agents = check_files(setup, strictly=False)
    named = [*(model for chain in rules.settings.tiers.values() for model in chain), *_of_agents(agents)]
    return bool(rules.settings.providers) and all(each.partition("/")[0] in rules.settings.providers for each in named)


def _of_agents(agents: Sequence[Agent]) -> list[str]:
    return [model for agent in agents for model in (agent.model, agent.fallback) if model]


def in_use(settings: Settings, agents: Sequence[Agent]) -> dict[str, list[str]]:
    """The models of every tier and active agent, by provider."""
    models = [*tier_models(settings, "high"), *(model for chain in settings.tiers.values() for model in chain)]
    models += [model for agent in agents if agent.status == "active" for model in models_of(settings, agent)]
    by_provider = defaultdict(list)
    for model in dict.fromkeys(each for each in models if each.partition("/")[0] in settings.providers):
        by_provider[model.partition("/")[0]].append(model)
    return by_provider or {name: [] for name in list(settings.providers)[:1]}


def named_models(setup: Setup) -> list[str]:
    """Those that the settings or an agent spell out."""
    rules, agents = check_files(setup)
    return [*_of_agents(agents), *(model for chain in rules.settings.tiers.values() for model in chain)]


def at_hand(provider: Provider) -> Provider:
    is_embedded = provider.preset == "embedded"
    return provider.model_copy(update={"gguf": str(gguf.fetch(provider.gguf))}) if is_embedded else provider


def find_provider(setup: Setup, dialogue: Dialogue) -> dict[str, Provider]:
    if models := ollama_models(setup):
        dialogue.say(f"Using {models[0]} from the running Ollama. `chatagents init` lets you choose another model.")
        return {"ollama": provider_from("ollama", {"models": {models[0]: {}}}, setup)}
    if models is not None:
        dialogue.say("Ollama is running, but has no model that can call tools. `ollama pull qwen3.5:4b` gets one.")
    if gguf.can_run() and (gguf.on_disk(DEFAULT_GGUF) or _downloads(dialogue)):
        dialogue.say("Loading the model on this machine. `chatagents init` lets you choose another.")
        return {"embedded": provider_from("embedded", {}, setup)}
    return {}


def _downloads(dialogue: Dialogue) -> bool:
    question = f"No model is set up. Run one on this machine, with no account ({gguf.DEFAULT_DESCRIPTION})?"
    if not (dialogue.interactive and dialogue.confirm(question, default=True)):
        return False
    try:
        gguf.fetch(DEFAULT_GGUF)
    except SetupError as error:
        dialogue.report(Finding("failure", str(error)))
        return False
    return True
