"""The bots that are running: a main one on each platform, and agents' own."""

from collections.abc import Iterable
from typing import Any

from chatagents.domain.adapter import Adapter
from chatagents.domain.address import Address


def is_at(adapter: Adapter[Any], address: Address) -> bool:
    return (adapter.platform, adapter.bot) == (address.platform, address.bot)


class Bots:
    def __init__(self, main: Iterable[Adapter[Any]]) -> None:
        self.main = {adapter.platform: adapter for adapter in main}
        self.running = {(adapter.platform, adapter.bot): adapter for adapter in self.main.values()}

    def __getitem__(self, address: Address) -> Adapter[Any]:
        return self.running[address.platform, address.bot]

    def at(self, address: Address) -> Adapter[Any] | None:
        return self.running.get((address.platform, address.bot))

    def add(self, adapter: Adapter[Any]) -> None:
        self.running = self.running | {(adapter.platform, adapter.bot): adapter}

    def remove(self, adapter: Adapter[Any]) -> None:
        self.running = {key: each for key, each in self.running.items() if each is not adapter}
