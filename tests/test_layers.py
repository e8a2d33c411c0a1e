"""Imports run one way, from folder to folder."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "edge_monitor"
# A folder may import from the levels before its own, and not from its neighbours on that level.
LEVELS = [
    {"base"},
    {"builtin", "protocol"},
    {"config"},
    {"phases"},
    {"payloads", "windows"},
    {"mqtt", "inference"},
    {"alerts"},
    {"store"},
    {"recordings"},
    {"training", "simulation", "setup", "views"},
    {"evaluation", "daemon"},
    {"cli"},
]
LEVEL_OF = {folder: level for level, folders in enumerate(LEVELS) for folder in folders}


def imported_folders(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = [node.module] if isinstance(node, ast.ImportFrom) else []
            names = (".".join([*origin, alias.name]).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == PACKAGE.name)


def test_no_folder_imports_from_a_later_level():
    upward = []
    for file in PACKAGE.glob("*/**/*.py"):
        own = file.relative_to(PACKAGE).parts[0]
        for folder in imported_folders(file):
            if folder != own and LEVEL_OF[folder] >= LEVEL_OF[own]:
                upward.append(f"{file.relative_to(PACKAGE)} imports {folder}")
    assert upward == []


def test_only_the_entry_points_lie_outside_a_folder():
    assert {file.name for file in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py"}
