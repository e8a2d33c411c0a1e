"""The machine descriptions and bundles that ship with the package."""

from os.path import expanduser
from pathlib import Path

from edge_monitor.base.errors import UserError, suggest

FOLDER = Path(__file__).parent


def locate(name_or_path: str, suffix: str, base: Path = Path()) -> Path:
    """Find a built-in file by its name, or else the user's file by its path from `base`."""
    shipped = {path.stem: path for path in sorted(FOLDER.glob(f"*{suffix}"))}
    path = shipped.get(name_or_path) or base / expanduser(name_or_path)
    if not path.exists():
        raise UserError(
            f"{name_or_path!r} is not built in and there is no file {path}; "
            + suggest(name_or_path, shipped)
        )
    return path
