"""`/connect`: the models and the company's own services that agents use."""

from chatagents.admin.screens import Row, pick, show_list
from chatagents.admin.words import Handler, Words, dispatch, one_of
from chatagents.admin.workspace import actions, models
from chatagents.domain.fields import TIERS
from chatagents.orchestrator.order import Next, Order
from chatagents.runtime.models.providers import tier_models

_ADDING = (
    ("Add a provider", "provider"),
    ("Add an action", "action"),
    ("Tiers", "tier"),
    ("Prices", "price"),
    ("Limits", "limit"),
)


def command(order: Order) -> Next:
    handlers: dict[str, Handler] = {
        "list": _overview,
        "provider providers": models.provider,
        "tier tiers": models.tier,
        "price prices": models.price,
        "limit limits": models.limit,
        "action actions": actions.define,
        "test": _test,
        "remove delete": _remove,
    }
    return dispatch(order, handlers, _overview, _show)


def _overview(order: Order, words: Words) -> None:
    settings = order.rules.settings
    rows = [
        Row(f"Provider {name}: {each.base_url.partition('?')[0]}", (name, f"/connect {name}"))
        for name, each in settings.providers.items()
    ]
    rows += [
        Row(f"Tier {tier}: {', '.join(tier_models(settings, tier))}", (f"Test {tier}", f"/connect test {tier}"))
        for tier in TIERS
        if tier in settings.tiers
    ]
    rows += [
        Row(f"Action {name}: {actions.summary(each)}", (name, f"/connect {name}"))
        for name, each in settings.actions.items()
    ]
    show_list(
        order,
        "Connections",
        rows,
        "Nothing is connected yet.",
        *((label, f"/connect {verb}") for label, verb in _ADDING),
    )


def _named(order: Order, words: Words, *more: str) -> str:
    known = [*order.rules.settings.providers, *order.rules.settings.actions, *more]
    if not words:
        pick(order, "Which one?", ((name, name) for name in known), "Nothing is connected yet.")
    return one_of(order, "provider or action", words.take(), known)


def _show(order: Order, words: Words) -> None:
    name = _named(order, words)
    (models if name in order.rules.settings.providers else actions).show(order, name)


def _test(order: Order, words: Words) -> Next:
    if "/" in words.peek():
        return models.test(order, [models.model_name(order, words.take_as_typed())])
    name, settings = _named(order, words, *TIERS), order.rules.settings
    if name in settings.providers:
        return models.test_provider(order, name)
    return (
        actions.test(order, name, words)
        if name in settings.actions
        else models.test(order, tier_models(settings, name))
    )


def _remove(order: Order, words: Words) -> None:
    name = _named(order, words)
    (models if name in order.rules.settings.providers else actions).remove(order, name)
