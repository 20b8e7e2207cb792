"""The key of an action or a server, as a form asks for it: the company's, each person's own, or none."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chatagents.admin.workspace.rulebook import free_secret_name, store_secret
from chatagents.domain.forms import Field, accepted
from chatagents.orchestrator.order import Order, RefusalError

KEY = Field(
    "key",
    "What is its key?",
    "secret",
    "Sent as a Bearer token; for another header write Header-Name: "
    "KEY. If everyone has their own, write personal as the key.",
    optional=True,
)


@dataclass(frozen=True)
class Key:
    headers: dict[str, str] = field(default_factory=dict)
    facts: tuple[tuple[str, str], ...] = ()
    secret: str = ""
    value: str = field(default="", repr=False)

    def store(self, order: Order, url: str) -> None:
        if self.value:
            store_secret(order, self.secret, order.core.vault.seal(self.value), [urlsplit(url).hostname or ""])


def keyed(order: Order, connection: str, sealed: str) -> Key:
    if not sealed:
        return Key()
    found = re.fullmatch(
        r"(?:([\w-]+): +)?(?:(Bearer|Basic|Token) +)?(.*)", order.core.vault.open(sealed) or "", re.IGNORECASE
    )
    assert found
    header, prefix = found[1] or "Authorization", f"{found[2]} " if found[2] else "" if found[1] else "Bearer "
    if found[3].lower().rstrip(".") == "personal":
        return Key({header: f"{prefix}${{personal:{connection}}}"}, (("key", f"each person's own, sent in {header}"),))
    try:
        value, secret = accepted("secret", found[3]), free_secret_name(order, f"{connection[:40]}-key", connection)
    except ValueError as error:
        raise RefusalError(str(error), field="key") from None
    return Key(
        {header: f"{prefix}${{secret:{secret}}}"},
        (("key", f"sent in {header}, and kept in the vault as {secret}"),),
        secret,
        value,
    )
