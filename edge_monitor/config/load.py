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
from edge_monitor.config.tomlfile import MAX_NAME_LENGTH, Table, read_toml

T = TypeVar("T", bound=Table)


def load_config(path: Path, needs_assets: bool = True) -> Config:
    """The configuration with its defaults filled in, and every path made absolute."""
    config = read_toml(path, Config)
    if needs_assets and not config.assets:
        raise UserError(
            f'{path}: no asset is listed; add a table [assets.rig1] with model = "uci-rig"'
        )
    folder = path.absolute().parent
    name = config.name or _default_name(path)
    state = _beside(folder, config.state_dir) or _systemd_folder("STATE") or _user_state(name)
    runtime = _beside(folder, config.runtime_dir) or _systemd_folder("RUNTIME") or f"{state}/run"
    if Path(runtime) == Path(state):
        raise UserError(f"{path}: runtime_dir and state_dir are both {state}; leave one out")
    return structs.replace(
        config,
        name=name,
        state_dir=state,
        runtime_dir=runtime,
        broker=_with_secrets_located(config.broker, folder),
        http=_with_secrets_located(config.http, folder),
        assets=_each_asset(config, path),
    )


def _default_name(path: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", f"{socket.gethostname()}-{path.stem}")[:MAX_NAME_LENGTH]


def _each_asset(config: Config, path: Path) -> dict[str, Asset]:
    """Spells out patterns such as `rig{1..40}`, and finds each model or machine description."""
    folder = path.absolute().parent
    assets: dict[str, Asset] = {}
    for pattern, written in config.assets.items():
        if written.machine:
            located = structs.replace(
                written, machine=str(locate(written.machine, ".toml", folder))
            )
        elif written.model:
            located = structs.replace(written, model=str(locate(written.model, ".bundle", folder)))
        else:
            raise UserError(f"{path}: assets.{pattern} needs a `model`, or a `machine` to record")
        names = expand(pattern)
        for name in names:
            if name in assets:
                raise UserError(f"{path}: {name} is listed twice, the second time in {pattern}")
        assets.update(dict.fromkeys(names, located))
    return assets


def _beside(folder: Path, name: str) -> str:
    """A path that was left empty stays so."""
    return str(folder / os.path.expanduser(name)) if name else ""


def _systemd_folder(kind: str) -> str:
    """The first folder of this kind that systemd gave the service, if any."""
    return os.environ.get(f"{kind}_DIRECTORY", "").split(":")[0]


def _with_secrets_located(table: T, folder: Path) -> T:
    files = {
        key: _locate_secret(folder, name)
        for key, name in structs.asdict(table).items()
        if key.endswith("_file")
    }
    return structs.replace(table, **files)


def _locate_secret(folder: Path, name: str) -> str:
    """A systemd credential stands in for a file of its name, which may then be root's alone."""
    credential = Path(_systemd_folder("CREDENTIALS"), Path(name).name)
    if credential.is_absolute() and credential.is_file():
        return str(credential)
    return _beside(folder, name)


def _user_state(name: str) -> str:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return str(Path(home, "edge-monitor", name))
