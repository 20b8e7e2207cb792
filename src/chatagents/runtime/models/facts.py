"""Each model's window and price: from the settings, else from the bundled price list."""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import version

import msgspec
from msgspec import Struct

from chatagents.domain.steps import Usage
from chatagents.settings.rules import Rules
from chatagents.store import cache
from chatagents.store.database import Database
from chatagents.store.transaction import to_json

log = logging.getLogger(__name__)


class Rate(Struct, frozen=True, array_like=True):
    """USD for a million tokens, in a call whose prompt has at least `start`."""

    start: int
    input: float
    output: float
    cached_input: float | None = None


class Facts(Struct, frozen=True):
    window: int | None = None
    rates: tuple[Rate, ...] = ()

    def rate(self, prompt_tokens: int) -> Rate | None:
        return next((rate for rate in reversed(self.rates) if rate.start <= prompt_tokens), None)

    def usage(self, input_tokens: int, output_tokens: int, cached: int) -> Usage:
        if (rate := self.rate(input_tokens)) is None:
            return Usage(input_tokens, output_tokens, unpriced=input_tokens + output_tokens)
        cached = 0 if rate.cached_input is None else min(cached, input_tokens)
        cost = (input_tokens - cached) * rate.input + cached * (rate.cached_input or 0) + output_tokens * rate.output
        return Usage(input_tokens, output_tokens, cost / 1e6)


class FactBook:
    def __init__(self, rules: Callable[[], Rules], database: Database) -> None:
        self._rules, self._database, self._known_for = rules, database, rules()
        self._lookups: dict[str, asyncio.Task[dict[str, Facts]]] = {}

    def prepare(self, models: Iterable[str]) -> None:
        if (rules := self._rules()) is not self._known_for:
            was, self._known_for = self._known_for, rules
            if (was.settings.providers, was.entries["prices"]) != (rules.settings.providers, rules.entries["prices"]):
                self._lookups = {}
        if new := sorted(set(models) - self._lookups.keys()):
            self._lookups |= dict.fromkeys(new, asyncio.create_task(self._gather(rules, new)))

    async def of(self, model: str) -> Facts:
        self.prepare([model])
        lookup = self._lookups[model]
        return (lookup.result() if lookup.done() else await asyncio.shield(lookup))[model]

    async def close(self) -> None:
        await asyncio.gather(*self._lookups.values())

    async def _gather(self, rules: Rules, models: list[str]) -> dict[str, Facts]:
        stated: dict[str, Facts] = {}
        missing: dict[str, tuple[str, str]] = {}
        for model in models:
            provider_name, _, name = model.partition("/")
            if (provider := rules.settings.providers.get(provider_name)) is None:  # Removed a moment ago.
                stated[model] = Facts()
                continue
            given = rules.facts(model)
            rates = (Rate(0, price.input, price.output, price.cached_input),) if (price := given.price) else ()
            stated[model] = Facts(given.context_window, rates)
            if provider.preset == "embedded":
                stated[model] = Facts(given.context_window, rates or (Rate(0, 0, 0),))
            # The list describes hosted services, not what someone's own server runs under the same name.
            elif not (provider.is_self_hosted or (given.context_window and rates)):
                missing[model] = provider.base_url.partition("?")[0], name
        try:
            listed = dict(zip(missing, await self._listed(list(missing.values())), strict=True)) if missing else {}
        except Exception:
            log.exception("The price list could not be read, so budgets count tokens instead")
            return stated
        return stated | {
            model: Facts(stated[model].window or facts.window, stated[model].rates or facts.rates)
            for model, facts in listed.items()
        }

    async def _listed(self, wanted: list[tuple[str, str]]) -> list[Facts]:
        question = to_json(wanted)
        # The list holds prices that start on a date, so an answer is good for a day.
        stamp = f"{version('genai-prices')} {self._database.clock.now() // 86400:.0f} "
        kept = await self._database.write(lambda tx: cache.get(tx, question))
        if kept is None or not kept.startswith(stamp):
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "chatagents.runtime.models.price_list", stdin=pipe, stdout=pipe
            )
            answer, _ = await process.communicate(question.encode())
            msgspec.json.decode(answer)
            kept = fresh = stamp + answer.decode()
            await self._database.write(lambda tx: cache.put(tx, question, fresh))
        return msgspec.json.decode(kept.removeprefix(stamp), type=list[Facts])
