"""Loads monitor.toml, and settles the names and folders that it leaves open."""

import os
import re
import socket
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from edge_monitor.base.errors import UserError
from edge_monitor.builtin import locate
from edge_monitor.config.settings import Asset, Config, expand
from edge_monitor.config.tomlfile import Table, read_toml

T = TypeVar("T", bound=Table)


def load_config(path: Path, needs_assets: bool = True) -> Config:
    """The configuration with its defaults filled in, and every path made absolute."""
    config = read_toml(path, Config)
    if needs_assets and not config.assets:
        raise UserError(
            f'{path}: no asset is listed; add a table [assets.rig1] with model = "uci-rig"'
        )
    folder = path.absolute().parent
    name = config.name or re.sub(r"[^\w.-]+", "-", f"{socket.gethostname()}-{path.stem}")[:128]
    state = _beside(folder, config.state_dir) or _granted("STATE") or _user_state(name)
    runtime = _beside(folder, config.runtime_dir) or _granted("RUNTIME") or f"{state}/run"
    if Path(runtime) == Path(state):
        raise UserError(f"{path}: runtime_dir and state_dir are both {state}; leave one out")
    assets: dict[str, Asset] = {}
    for pattern, settings in config.assets.items():
        key, suffix = ("machine", ".toml") if settings.machine else ("model", ".bundle")
        if not (written := getattr(settings, key)):
            raise UserError(f"{path}: assets.{pattern} needs a `model`, or a `machine` to record")
        located = structs.replace(settings, **{key: str(locate(written, suffix, folder))})
        for asset in expand(pattern):
            if assets.setdefault(asset, located) is not located:
                raise UserError(f"{path}: {asset} is listed twice, the second time in {pattern}")
    return structs.replace(
        config,
        name=name,
        state_dir=state,
        runtime_dir=runtime,
        broker=_with_secrets(config.broker, folder),
        http=_with_secrets(config.http, folder),
        assets=assets,
    )


def _beside(folder: Path, name: str) -> str:
    return name and str(folder / os.path.expanduser(name))


def _granted(kind: str) -> str:
    """A folder from systemd."""
    return os.environ.get(f"{kind}_DIRECTORY", "").split(":")[0]


def _with_secrets(table: T, folder: Path) -> T:
    files = {key: name for key, name in structs.asdict(table).items() if key.endswith("_file")}
    return structs.replace(table, **{key: _secret(folder, name) for key, name in files.items()})


def _secret(folder: Path, name: str) -> str:
    """A systemd credential stands in for a file of its name, which may then be root's alone."""
    credential = Path(_granted("CREDENTIALS"), Path(name).name)
    loaded = credential.is_absolute() and credential.is_file()
    return str(credential) if loaded else _beside(folder, name)


def _user_state(name: str) -> str:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return str(Path(home, "edge-monitor", name))
