"""What `chatagents.yaml` can say."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from chatagents.domain.fields import Handles, MisplacedError, ModelName, Seconds, Section, Slug, Tier, listed, word
from chatagents.domain.secrets import REFERENCE
from chatagents.domain.text import QUOTES, suggest
from chatagents.settings.presets import PRESETS, preset_key

BUILTIN_TOOLS = ("ask_user", "request_approval", "send_update", "send_file", "delegate", "escalate", "propose_change")
ROUTING_TOOLS = ("route_to", "hand_back")


def _web_address(url: str) -> str:
    parts = urlsplit(url := url.strip(QUOTES + " "))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("this is not a web address. Start it with http:// or https://.")
    return url


def _credential(value: str) -> str:
    if not re.fullmatch(r"[!-~]*", value := value.strip(QUOTES + " \n")):
        raise ValueError("this contains spaces or unusual characters. Copy it again.")
    return value


Url = Annotated[str, AfterValidator(_web_address)]
Credential = Annotated[str, AfterValidator(_credential), Field(repr=False)]


class Telegram(Section):
    token: Credential = ""
    api_url: Url = "https://api.telegram.org"
    mode: Annotated[Literal["polling", "webhook"], BeforeValidator(word)] = "polling"

    @property
    def host(self) -> str:
        return urlsplit(self.api_url).hostname or ""


class Slack(Section):
    bot_token: Credential = ""
    app_token: Credential = ""
    signing_secret: Credential = ""
    api_url: Url = "https://slack.com/api/"
    mode: Annotated[Literal["socket", "http"], BeforeValidator(word)] = "socket"

    @property
    def missing_credential(self) -> str | None:
        if self.app_token and not self.bot_token:
            return "Slack needs a bot token too. Set SLACK_BOT_TOKEN (xoxb-…)."
        if self.bot_token and self.mode == "socket" and not self.app_token:
            return "Slack needs an app-level token too. Set SLACK_APP_TOKEN (xapp-…)."
        if self.bot_token and self.mode == "http" and not self.signing_secret:
            return "Slack by HTTP needs the app's signing secret. Set SLACK_SIGNING_SECRET."
        return None


class Http(Section):
    listen: str = "127.0.0.1:8080"
    public_url: Url | None = None

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, given: str) -> str:
        host, _, port = given.rpartition(":")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError(f"`{given}` is not an address. Write it like 127.0.0.1:8080.")
        return f"{host or '127.0.0.1'}:{port}"

    def url(self, path: str) -> str:
        return (self.public_url or f"http://{self.listen}").rstrip("/") + path


class Price(Section):
    """USD for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)


class ModelFacts(Section):
    context_window: int | None = Field(default=None, ge=1000)
    price: Price | None = None
    vision: bool | None = None


class Provider(Section):
    preset: str | None = None
    base_url: Url = ""
    api_key: Credential = ""
    api: Annotated[Literal["chat", "responses"], BeforeValidator(word)] | None = None
    models: dict[str, Annotated[ModelFacts, BeforeValidator(lambda facts: facts or {})]] = Field(default_factory=dict)
    timeout: Seconds | None = None
    gguf: str = ""
    chat_template: Path | None = None

    @field_validator("preset")
    @classmethod
    def _known_preset(cls, given: str) -> str:
        if (preset := preset_key(given)) not in PRESETS:
            raise ValueError(f"there is no preset `{given}`. {suggest(preset, PRESETS)}")
        return preset

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if "@" in urlsplit(self.base_url).netloc:
            raise MisplacedError("an address cannot hold a user and password. Use `api_key`.", "base_url")
        if not self.base_url:
            raise ValueError(f"this provider has no address. Add `base_url`, or a `preset`: {', '.join(PRESETS)}.")
        return self

    @property
    def is_self_hosted(self) -> bool:
        return self.preset is not None and not PRESETS[self.preset].key_variable

    @property
    def speaks_responses(self) -> bool:
        return self.api == "responses" or (self.api is None and self.preset == "openai")

    @property
    def patience(self) -> float:
        """A model on a CPU can read a long prompt for minutes before its first word."""
        return self.timeout or (600 if self.is_self_hosted else 300 if self.speaks_responses else 120)


Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class Action(Section):
    description: str = ""
    method: Annotated[Method, BeforeValidator(lambda method: str(method).upper())] = "POST"
    url: Url
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Held as one JSON Schema for the whole argument object."""
    timeout: Seconds = 30
    irreversible: bool = False
    public: bool = False

    @field_validator("parameters", mode="after")
    @classmethod
    def _as_schema(cls, given: dict[str, Any]) -> dict[str, Any]:
        from jsonschema import Draft202012Validator, SchemaError

        whole = given.get("type") == "object"
        schema = given if whole else _object_schema(given)
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            path = list(error.path)[0 if whole else 1 :]
            raise MisplacedError(f"{error.message}. Write JSON Schema, like {{type: string}}.", *path) from None
        return {"additionalProperties": False} | schema

    @property
    def secrets(self) -> tuple[str, ...]:
        """The names of those in the vault that it uses."""
        return tuple(dict.fromkeys(map(str.lower, REFERENCE.findall(" ".join([self.url, *self.headers.values()])))))

    @property
    def argument_schema(self) -> dict[str, Any]:
        return self.parameters or {"type": "object", "properties": {}, "additionalProperties": False}


def _object_schema(parameters: dict[str, Any]) -> dict[str, Any]:
    properties, required = {}, []
    for name, given in parameters.items():
        schema = dict(given) if isinstance(given, dict) else {"type": given}
        if not schema.pop("optional", False) and "default" not in schema:
            required.append(name)
        properties[name] = schema
    return {"type": "object", "properties": properties, "required": required}


class Voice(Section):
    model: str = ""
    provider: Slug | None = None
    language: Annotated[str, BeforeValidator(word)] | None = None
    device: Annotated[Literal["auto", "cpu", "cuda"], BeforeValidator(word)] = "auto"
    max_length: Seconds = 600

    @field_validator("language")
    @classmethod
    def _language_code(cls, given: str | None) -> str | None:
        if given and not re.fullmatch("[a-z]{2}|haw|yue", given):
            raise ValueError(
                f"`{given}` is not a language code. Write it like en or de, or remove it to detect the language."
            )
        return given

    @property
    def whisper(self) -> str:
        """A size, a name on the hub, or a folder."""
        return self.model if re.search(r"[/\\]", self.model) else self.model.lower() or "small"


class Limits(Section):
    pace_sends: bool = True
    quiet_period: Seconds = 1800
    turns_per_person: int = Field(default=4, ge=1)
    turns: int = Field(default=200, ge=1)
    delegation_depth: int = Field(default=3, ge=1, le=10)
    run_usd: float = Field(default=2.0, gt=0)
    run_tokens: int = Field(default=1_000_000, gt=0)
    ask_usd: float = Field(default=1.0, gt=0)
    ask_tokens: int = Field(default=500_000, gt=0)
    person_day_usd: float | None = Field(default=None, gt=0)
    person_month_usd: float | None = Field(default=None, gt=0)
    guest_day_usd: float = Field(default=1.0, gt=0)
    guest_day_tokens: int = Field(default=500_000, gt=0)
    low_balance: float = Field(default=5.0, ge=0)
    hourly_rate: float = Field(default=50.0, ge=0)
    day_usd: float = Field(default=50.0, gt=0)
    day_tokens: int = Field(default=25_000_000, gt=0)
    month_usd: float = Field(default=500.0, gt=0)
    month_tokens: int = Field(default=250_000_000, gt=0)


class Settings(Section):
    data_dir: Path = Path("data")
    database: str = Field(default="", repr=False)
    agents_dir: Path = Path("agents")
    timezone: str = "UTC"
    admins: Handles = ()
    members: Handles = ()
    teams: dict[Slug, Annotated[Handles, BeforeValidator(lambda people: people or ())]] = Field(default_factory=dict)
    telegram: Telegram = Telegram()
    slack: Slack = Slack()
    providers: dict[Slug, Provider] = Field(default_factory=dict)
    tiers: dict[Tier, Annotated[tuple[ModelName, ...], BeforeValidator(listed)]] = Field(default_factory=dict)
    actions: dict[Slug, Action] = Field(default_factory=dict)
    voice: Voice = Voice()
    http: Http = Http()
    limits: Limits = Limits()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"`{name}` is not a time zone. Write it like Europe/Zurich.") from None

    @field_validator("database")
    @classmethod
    def _postgres_only(cls, url: str) -> str:
        if url and not re.match("postgres(ql)?://", url):
            raise ValueError("this is not a postgresql:// address. Remove the key to use SQLite in data_dir.")
        return url

    @model_validator(mode="after")
    def _references(self) -> Self:
        for tier, chain in self.tiers.items():
            for index, model in enumerate(chain):
                self.check_provider(model, "tiers", tier, index)
        for name in self.actions.keys() & {*BUILTIN_TOOLS, *ROUTING_TOOLS}:
            raise MisplacedError("a built-in tool has this name. Choose another.", "actions", name)
        if self.voice.provider:
            self.check_provider(self.voice.provider, "voice", "provider")
        if self.telegram.mode == "webhook" and not self.http.public_url:
            raise MisplacedError("a webhook needs an address. Set http.public_url.", "telegram", "mode")
        return self

    @property
    def has_platform(self) -> bool:
        return bool(self.telegram.token or self.slack.bot_token)

    def check_provider(self, model: str, *path: str | int) -> None:
        if (provider := model.partition("/")[0]) not in self.providers:
            fix = suggest(provider, self.providers)
            raise MisplacedError(f"there is no provider `{provider}` in the settings. {fix}", *path)

    def secret_values(self) -> Iterable[str]:
        return (value for value in self._credentials() if not REFERENCE.search(value))

    def _credentials(self) -> Iterable[str]:
        yield from (self.telegram.token, self.slack.bot_token, self.slack.app_token, self.slack.signing_secret)
        urls = [self.database]
        for provider in self.providers.values():
            urls.append(provider.base_url)
            # Keyless servers are given words such as `not-needed`, which must stay readable in chat.
            if not re.fullmatch("[a-z-]{0,12}", provider.api_key):
                yield provider.api_key
        for action in self.actions.values():
            urls.append(action.url)
            for header, value in action.headers.items():
                if re.search("auth|key|token|secret|cookie|passw", header, re.IGNORECASE):
                    yield re.sub(r"^\w+ ", "", value)
        for url in urls:
            yield from credentials_in(url)


def credentials_in(url: str) -> list[str]:
    in_query = re.findall(r"[?&][\w-]*(?:key|token|secret|password|sig)=([^&]+)", url, re.IGNORECASE)
    return [each for each in (urlsplit(url).password, *in_query) if each and not REFERENCE.search(each)]
