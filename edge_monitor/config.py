"""monitor.toml, validated."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field, structs

from edge_monitor.builtin import locate
from edge_monitor.errors import UserError, suggest
from edge_monitor.machine import Machine, Windowing
from edge_monitor.tomlfile import PositiveSeconds, Seconds, Table, check_name, read_toml

Device = Literal["auto", "cpu", "cuda"]
Port = Annotated[int, Meta(ge=1, le=65535)]
Text = Annotated[str, Meta(min_length=1)]


class Broker(Table, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 1883
    subscriber: Literal["auto", "aiomqtt"] = "auto"
    keepalive: Annotated[int, Meta(ge=1, le=65535)] = 20

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|(\w*:){2}[\w:.%]*", self.host):
            raise ValueError(f"host is {self.host!r}; give a bare host name or address")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Http(Table, frozen=True):
    host: Text = "127.0.0.1"
    port: Port = 8750


class Asset(Table, frozen=True):
    model: Text
    lateness: Annotated[float, Meta(ge=0, le=600)] = 3
    timeout: PositiveSeconds = 10
    data_timeout: PositiveSeconds = 120
    hop: PositiveSeconds | None = None
    raise_after: Seconds | None = None
    clear_after: Seconds | None = None

    def windowing(self, machine: Machine) -> Windowing:
        if self.hop and not machine.window.hop:
            raise UserError(f"{machine.name} is diagnosed cycle by cycle; leave out the hop")
        return structs.replace(machine.window, hop=self.hop or machine.window.hop)


class Config(Table, frozen=True):
    assets: dict[str, Asset] = field(default_factory=dict)
    name: str = ""
    state_dir: str = ""
    device: Device = "auto"
    broker: Broker = Broker()
    http: Http = Http()

    def __post_init__(self) -> None:
        if not self.assets:
            raise ValueError('no asset is listed; add a table [assets.rig1] with model = "uci-rig"')
        if self.name:
            check_name("a daemon", self.name)
        for name in self.assets:
            check_name("an asset", name)

    def asset(self, name: str) -> Asset:
        if name not in self.assets:
            raise UserError(
                f"the configuration has no asset {name!r}; {suggest(name, self.assets)}"
            )
        return self.assets[name]


def load_config(path: Path) -> Config:
    """The configuration with its name filled in, and every path made absolute."""
    config = read_toml(path, Config)
    folder = path.absolute().parent
    name = config.name or re.sub(r"[^\w.-]+", "-", f"{socket.gethostname()}-{path.stem}")[:128]
    state = folder / os.path.expanduser(config.state_dir) if config.state_dir else _state_dir(name)
    assets = {
        asset: structs.replace(settings, model=str(locate(settings.model, ".bundle", folder)))
        for asset, settings in config.assets.items()
    }
    return structs.replace(config, name=name, state_dir=str(state), assets=assets)


def _state_dir(name: str) -> Path:
    if granted := os.environ.get("STATE_DIRECTORY"):
        return Path(granted.split(":")[0])
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home, "edge-monitor", name)
