"""The tables of monitor.toml, and what makes each valid."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field, structs

from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.formats import Format, Mapping, Tag, check_format, default_hold
from edge_monitor.config.machine import MARK, Machine, Windowing
from edge_monitor.config.tomlfile import PositiveSeconds, Seconds, Table, check_name
from edge_monitor.protocol import topics

Device = Literal["auto", "cpu", "cuda"]
Port = Annotated[int, Meta(ge=1, le=65535)]

PLAIN_PORT = 1883
TLS_PORT = 8883
MAX_ASSETS = 10_000  # One table may stand for this many.
# These are shares of `disk_cap_mb`.
SHARES = {"history": 0.1, "sample_log": 0.3, "recordings": 0.55}


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d+){3}", host))


def _check_endpoint(table: "Broker | Http") -> None:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|(\w*:){2}[\w:.%]*", table.host):
        raise ValueError(f"host is {table.host!r}; give a bare host name or address")
    if table.key_file and not table.cert_file:
        raise ValueError("key_file needs a cert_file")


class Broker(Table, frozen=True):
    host: str = "127.0.0.1"
    port: Port | None = None
    subscriber: Literal["auto", "aiomqtt"] = "auto"
    keepalive: Annotated[int, Meta(ge=1, le=65535)] = 20
    tls: bool | None = None
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    username: str = ""
    password_file: str = ""

    def __post_init__(self) -> None:
        _check_endpoint(self)
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("tls is false, so the certificates would not be used")
        exposed = self.tls is None and not self.uses_tls and not is_loopback(self.host)
        if self.password_file and exposed:
            raise ValueError(
                "the password would cross the network unencrypted; "
                "set tls = true, or tls = false to accept that"
            )

    @property
    def uses_tls(self) -> bool:
        implied = self.port == TLS_PORT or bool(self.ca_file or self.cert_file)
        return implied if self.tls is None else self.tls

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (TLS_PORT if self.uses_tls else PLAIN_PORT)

    def __str__(self) -> str:
        return "{}:{}".format(*self.address)


class Http(Table, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8750
    token_file: str = ""
    names: list[str] = field(default_factory=list)  # Browsers reach the dashboard by these.
    cert_file: str = ""
    key_file: str = ""

    def __post_init__(self) -> None:
        _check_endpoint(self)
        if not self.token_file and (self.names or not is_loopback(self.host)):
            where = [*self.names, self.host][0]
            raise ValueError(f"on {where} others could see and shelve alerts; set a token_file")

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        scheme = "https" if self.cert_file else "http"
        return f"{scheme}://{host}:{self.port}/"


class Asset(Table, frozen=True):
    model: str = ""
    machine: str = ""  # An asset that is only recorded has this in place of a model.
    record: Literal["alerts", "all", "nothing"] | None = None
    topics: list[str] = field(default_factory=list)
    format: Format = "native"
    mapping: Mapping = Mapping()
    tags: dict[str, str | Tag] = field(default_factory=dict)
    prefix: str = ""
    hold: Seconds | None = None
    lateness: Annotated[float, Meta(ge=0, le=600)] = 3
    timeout: PositiveSeconds = 10
    data_timeout: PositiveSeconds = 120
    hop: PositiveSeconds | None = None
    raise_after: Seconds | None = None
    clear_after: Seconds | None = None

    def __post_init__(self) -> None:
        if self.model and self.machine:
            raise ValueError("a model holds its machine's description; leave out `machine`")
        check_format(self.format, self.mapping, self.topics)

    @property
    def hold_seconds(self) -> float:
        return default_hold(self.format, self.mapping) if self.hold is None else self.hold

    @property
    def recorded(self) -> str:
        return self.record or ("all" if self.machine else "alerts")

    @property
    def is_plain(self) -> bool:
        """It reads the default topics and payload, and takes the values as they are."""
        return self.format == "native" and not (self.topics or self.tags or self.prefix)

    def filters(self, asset: str) -> list[str]:
        return [t.replace("{asset}", asset) for t in self.topics] or [topics.sensor(asset, "+")]

    def check_against(self, machine: Machine) -> None:
        self.windowing(machine)  # This refuses a hop for a machine with cycles.
        known = [*machine.sensors, MARK]
        for tag, target in self.tags.items():
            sensor = Tag.of(target).sensor
            if sensor not in known:
                raise UserError(
                    f"the tag {tag!r} is mapped to {sensor!r}, which {machine.name} does not "
                    f"have; {suggest(sensor, known)}"
                )

    def windowing(self, machine: Machine) -> Windowing:
        if self.hop and not machine.window.hop:
            raise UserError(f"{machine.name} is diagnosed cycle by cycle; leave out the hop")
        return structs.replace(machine.window, hop=self.hop or machine.window.hop)


class Config(Table, frozen=True):
    assets: dict[str, Asset] = field(default_factory=dict)
    name: str = ""
    state_dir: str = ""
    runtime_dir: str = ""
    disk_cap_mb: Annotated[int, Meta(ge=20)] = 1000
    device: Device = "auto"
    broker: Broker = Broker()
    http: Http = field(default_factory=Http)

    def __post_init__(self) -> None:
        if self.name:
            check_name("a daemon", self.name)
        for pattern in self.assets:
            for name in expand(pattern):
                check_name("an asset", name)

    def asset(self, name: str) -> Asset:
        if name not in self.assets:
            raise UserError(
                f"the configuration has no asset {name!r}; {suggest(name, self.assets)}"
            )
        return self.assets[name]

    def share_of_disk(self, use: str) -> int:
        """The bytes that one of `SHARES` may take."""
        return int(self.disk_cap_mb * 1e6 * SHARES[use])


def expand(pattern: str) -> list[str]:
    """As a shell would: `rig{01..40}` or `{north,south}-press`."""
    if not (match := re.fullmatch(r"([^{]*)\{([^{}]+)\}(.*)", pattern)):
        return [pattern]
    before, in_braces, remainder = match.groups()
    choices = in_braces.split(",")
    rest = expand(remainder)
    if ends := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", in_braces):
        numbers = range(int(ends[1]), int(ends[2]) + 1)[: MAX_ASSETS + 1]
        choices = [str(number).zfill(len(ends[1])) for number in numbers]
    if not 0 < len(choices) * len(rest) <= MAX_ASSETS:
        raise ValueError(f"{pattern!r} must stand for 1 to {MAX_ASSETS} assets")
    return [before + choice.strip() + after for choice in choices for after in rest]
