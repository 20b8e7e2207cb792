"""Keeps requests off this machine and the company's network, unless an admin has listed the place."""

import contextlib
import socket
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult
from yarl import URL

from chatagents.runtime.tools.tool import ToolError

Address = IPv4Address | IPv6Address
_CARRY_IPV4 = tuple(map(ip_network, ("::/96", "::ffff:0:0/96", "64:ff9b::/96")))
# Global by some versions of the standard library, and inside a network all the same.
_INSIDE = tuple(
    map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "fec0::/10", "64:ff9b:1::/48", "2001::/32", "2002::/16"))
)


def plain(address: Address) -> Address:
    carries = any(address in network for network in _CARRY_IPV4) and int(address) > 1
    return IPv4Address(int(address) & 0xFFFFFFFF) if carries else address


def is_public(address: Address) -> bool:
    address = plain(address)
    return address.is_global and not address.is_multicast and not any(address in network for network in _INSIDE)


def is_listed(listed: Sequence[str], host: str, port: int, address: Address) -> bool:
    for each in listed:
        if "/" in each and plain(address) in ip_network(each):
            return True
        if "/" not in each and (fnmatchcase(host, each) or fnmatchcase(f"{host}:{port}", each)):
            return True
    return False


class Guard(ThreadedResolver):
    """It checks the very addresses that are then connected to, so a name cannot change its answer in between."""

    def __init__(self, listed: Callable[[], Sequence[str]]) -> None:
        super().__init__()
        self._listed = listed
        self.inside: set[str] = set()
        """The hosts that were let through only because they are listed."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        for each in found:
            self._check(host, port, ip_address(each["host"]))
        return found

    def checked(self, text: str) -> URL:
        """An address that is written as numbers never reaches the resolver, so it is checked here."""
        with contextlib.suppress(ValueError):
            url = URL(text.strip())
            if (
                url.scheme in ("http", "https")
                and url.raw_host
                and url.port
                and url.raw_user is url.raw_password is None
            ):
                if ":" in url.raw_host or url.raw_host.replace(".", "").isdigit():
                    self._check(url.raw_host, url.port, ip_address(url.raw_host))
                return url
        raise ToolError("That is not a plain web address. Write it like https://example.com/page.")

    def _check(self, host: str, port: int, address: Address) -> None:
        if is_public(address):
            return
        if not is_listed(self._listed(), host.rstrip("."), port, address):
            raise ToolError(f"Refused: {host} is a private address. An admin can list it with /connect allow {host}.")
        self.inside.add(host)
