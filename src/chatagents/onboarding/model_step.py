"""The step of `init` that chooses a model and tries it. What is saved is exactly what was tried."""

import asyncio
import contextlib
import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

from chatagents.domain.adapter import SetupError
from chatagents.domain.findings import Finding
from chatagents.domain.text import suggest
from chatagents.onboarding import discovery, gguf
from chatagents.onboarding.step import Step
from chatagents.runtime.models import trial
from chatagents.runtime.models.interface import ModelError
from chatagents.runtime.models.providers import chat_models, default_model, tier_models
from chatagents.settings.load import Setup
from chatagents.settings.presets import DEFAULT_GGUF, PRESETS, preset_for
from chatagents.settings.schema import Provider

OTHER = "other"
_TITLES = {name: preset.title for name, preset in PRESETS.items()} | {OTHER: "Another OpenAI-compatible server"}


class _KeyRefusedError(SetupError):
    pass


@dataclass
class _Draft:
    name: str
    provider: Provider
    fields: dict[str, object] = field(default_factory=dict)
    """What its entry in the settings is to say, besides the key."""


def choose_model(step: Step) -> None:
    dialogue, flags, setup = step.dialogue, step.flags, step.home.setup()
    dialogue.heading("Model")
    flagged = flags.provider or flags.base_url or flags.api_key or flags.model or flags.gguf or flags.chat_template
    if step.home.get("providers") and not flagged:
        in_use = ", ".join(tier_models(setup.settings, "high") or setup.settings.providers)
        if dialogue.confirm(f"Keep using {in_use}?", default=True):
            dialogue.report(Finding("ok", f"Keeping {in_use}."))
            return
    while (saved := step.passes(lambda: _set_up(step, setup))) is not True:
        flags.provider = flags.base_url = flags.api_key = flags.model = flags.gguf = None
        if not (dialogue.interactive and dialogue.confirm("Choose again?", default=True)):
            break
    if not (saved or setup.settings.providers):
        dialogue.report(Finding("warning", "No model is set up. Run init again; in a script, with --provider."))


def _set_up(step: Step, setup: Setup) -> bool:
    if (draft := _draft(step, setup)) is None:
        return False
    models: list[str] = []
    if draft.provider.preset == "embedded":
        draft.provider = discovery.at_hand(draft.provider)
    else:
        draft.provider, models = _with_key(step, draft)
    model = _pick_model(step, setup, draft, models)
    step.dialogue.say(f"Trying {model} with a tool call…")
    finding = asyncio.run(_try(draft, model))
    if finding.state != "ok" and not (step.dialogue.interactive or step.flags.force):
        raise SetupError(f"{finding.text} To save it anyway, add --force.")
    step.dialogue.report(finding)
    if finding.state != "ok" and not (step.flags.force or step.dialogue.confirm("Use it anyway?", default=False)):
        return False
    _save(step, setup, draft, model)
    return True


def _in_use(setup: Setup) -> tuple[str | None, str]:
    """The provider and the model that agents get by default."""
    for model in tier_models(setup.settings, "high"):
        return model.partition("/")[0], model.partition("/")[2]
    return next(iter(setup.settings.providers), None), ""


def _pick(step: Step, setup: Setup) -> tuple[str, bool] | None:
    """A name, and whether it is of a provider that is set up already rather than of a kind of provider."""
    flags, existing = step.flags, setup.settings.providers
    if flags.provider and flags.provider not in {*existing, *_TITLES}:
        raise SetupError(f"There is no provider `{flags.provider}`. {suggest(flags.provider, {*existing, *_TITLES})}")
    if flags.provider or flags.gguf:
        return flags.provider or "embedded", flags.provider not in _TITLES and not flags.gguf
    if flags.base_url:
        return preset_for("", flags.base_url) or OTHER, False
    keyed = [name for name, preset in PRESETS.items() if preset.key_variable in setup.environment]
    found = next(iter(keyed), None) or ("ollama" if not existing and discovery.ollama_models(setup) else None)
    suggested = (current, True) if (current := _in_use(setup)[0]) else (found, False) if found else None
    if not step.dialogue.interactive or (current and (flags.api_key or flags.model)):
        return suggested  # So a script never downloads a model unasked.
    titles = {(name, True): f"{name}, as it is set up now" for name in existing}
    titles |= {(name, False): title for name, title in _TITLES.items()}
    default = titles[suggested or ("embedded" if gguf.can_run() else "openai", False)]
    chosen = step.dialogue.choose("Provider", list(titles.values()), default)
    return next(key for key, title in titles.items() if title == chosen)


def _draft(step: Step, setup: Setup) -> _Draft | None:
    if (picked := _pick(step, setup)) is None:
        return None
    (kind, exists), existing = picked, setup.settings.providers
    template = {"chat_template": str(step.flags.chat_template.absolute())} if step.flags.chat_template else {}
    if exists and step.flags.base_url:
        kind = existing[kind].preset or OTHER
    elif exists:
        return _Draft(
            kind, existing[kind].model_copy(update={key: Path(path) for key, path in template.items()}), {**template}
        )
    fields = _model_file(step) | template if kind == "embedded" else _address(step, setup, kind)
    provider = discovery.provider_from(kind, fields, setup)
    for name, known in existing.items():
        if (known.base_url, known.gguf) == (provider.base_url, provider.gguf):
            return _Draft(name, known.model_copy(update={key: getattr(provider, key) for key in fields}), fields)
    # A new address is a new provider, so that no key ever follows a name to another host.
    if any(known.api_key == provider.api_key for known in existing.values()):
        provider = provider.model_copy(update={"api_key": ""})
    names = itertools.chain([kind], (f"{kind}-{number}" for number in itertools.count(2)))
    return _Draft(next(name for name in names if name not in existing), provider, fields)


def _model_file(step: Step) -> dict[str, object]:
    if not step.flags.gguf:
        step.dialogue.say(f"The default is {gguf.DEFAULT_DESCRIPTION}. Any GGUF file that can call tools works too.")
    source = step.flags.gguf or step.dialogue.ask("GGUF file", DEFAULT_GGUF)
    return {"gguf": source if "://" in source else str(Path(source).expanduser().absolute())}


def _address(step: Step, setup: Setup, kind: str) -> dict[str, object]:
    usual = discovery.provider_from(kind, {}, setup).base_url if kind in PRESETS else ""
    url = step.flags.base_url or usual
    if not (step.flags.base_url or _usual_key_variable(kind)):
        url = step.dialogue.ask("Its address, usually ending in /v1", url)
    if not url:
        raise SetupError("That server needs an address. Give one, such as --base-url http://localhost:8000/v1.")
    fields: dict[str, object] = {"preset": kind} if kind in PRESETS else {}
    return fields | ({} if url == usual else {"base_url": url})


def _with_key(step: Step, draft: _Draft) -> tuple[Provider, list[str]]:
    async def list_models(keyed: Provider) -> list[str]:
        async with trial.connected(draft.name, keyed) as connection:
            return await chat_models(connection)

    def check(key: str) -> tuple[Provider, list[str]]:
        keyed = draft.provider.model_copy(
            update={"api_key": Provider(base_url=draft.provider.base_url, api_key=key).api_key}
        )
        try:
            return keyed, asyncio.run(list_models(keyed))
        except ModelError as error:
            if error.trouble == "refused":  # Some servers have no list; the trial will tell.
                return keyed, []
            kind = _KeyRefusedError if error.trouble == "credentials" else SetupError
            raise kind(trial.explain(error, keyed)) from None

    key = step.flags.api_key or draft.provider.api_key
    if not (key or _usual_key_variable(draft.provider.preset)):
        with contextlib.suppress(_KeyRefusedError):
            return check("")
    if checked := step.secret("API key", key, check):
        return checked[1]
    raise SetupError("That provider needs an API key. In a script, give --api-key.")


def _pick_model(step: Step, setup: Setup, draft: _Draft, models: list[str]) -> str:
    provider, model = _in_use(setup)
    if provider == draft.name and model and not step.dialogue.interactive:
        return str(step.flags.model or model)
    usual = (provider == draft.name and model) or default_model(draft.provider) or ""
    if step.flags.model or draft.provider.preset == "embedded":
        return str(step.flags.model or usual)
    if draft.provider.preset == "ollama":
        models = [
            name for name in discovery.ollama_models(setup, draft.provider.base_url) or () if name in models
        ] or models
    if models:
        return step.dialogue.choose("Model", models, usual if usual in models else models[0])
    if model := step.dialogue.ask("It lists no model. The model's name", usual):
        return model
    raise SetupError("The server lists no model. Check that its address ends in /v1, or name one with --model.")


async def _try(draft: _Draft, model: str) -> Finding:
    async with trial.connected(draft.name, draft.provider) as connection:
        return await trial.try_model(connection, draft.provider, f"{draft.name}/{model}")


def _usual_key_variable(kind: str | None) -> str:
    return PRESETS[kind].key_variable if kind in PRESETS else ""


def _save(step: Step, setup: Setup, draft: _Draft, model: str) -> None:
    home, name, key = step.home, draft.name, draft.provider.api_key
    changes: dict[tuple[str, ...], object] = {}
    if setup.settings.providers and not home.get("providers"):
        # The provider that the environment implies stops being implied once the file names any.
        implied = {"base_url": "OPENAI_BASE_URL", "api_key": "OPENAI_API_KEY"}
        if name == "openai" or any(each.startswith("openai/") for each in discovery.named_models(setup)):
            for entry, variable in implied.items():
                if value := setup.environment.get(variable):
                    home.keep_secret(variable, value)
                    changes["providers", "openai", entry] = f"${{{variable}}}"
    known = setup.settings.providers.get(name)
    if key and not (known and known.api_key == key):
        referred = re.fullmatch(r"\$\{(\w+)\}", str(home.get("providers", name, "api_key")))
        variable = referred[1] if referred else f"{name.upper().replace('-', '_')}_API_KEY"
        home.keep_secret(variable, key)
        changes["providers", name, "api_key"] = f"${{{variable}}}"
    changes |= {("providers", name, entry): value for entry, value in draft.fields.items()}
    tiers, usual = setup.settings.tiers, PRESETS[draft.provider.preset].models if draft.provider.preset else {}
    if not tiers and usual.get("high") == model:
        changes |= {("tiers", tier): [f"{name}/{each}"] for tier, each in usual.items()}
    changes["tiers", "high"] = list(dict.fromkeys([f"{name}/{model}", *tiers.get("high", ())[1:]]))
    home.change(changes)
