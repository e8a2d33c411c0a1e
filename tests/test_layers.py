"""Imports run one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "edge_monitor"
# Each may import only from those before it.
LAYERS = [
    "__init__",
    "errors",
    "fault",
    "columns",
    "arrays",
    "kernel",
    "builtin",
    "tomlfile",
    "machine",
    "messages",
    "topics",
    "formats",
    "config",
    "config_file",
    "credentials",
    "logs",
    "bundle",
    "payloads",
    "mqtt",
    "windows",
    "alerts",
    "store",
    "recordings",
    "inference",
    "health",
    "picture",
    "terminal",
    "survey",
    "daemon",
    "web",
    "service",
    "networks",
    "training",
    "evaluation",
    "simulation",
    "demo",
    "cli",
    "__main__",
]


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = [node.module] if isinstance(node, ast.ImportFrom) else []
            names = (".".join([*origin, alias.name]).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == PACKAGE.name)


def test_no_module_imports_from_a_later_layer():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {layer}"
        for file in PACKAGE.rglob("*.py")
        for layer in imported_layers(file)
        if LAYERS.index(layer) > LAYERS.index(Path(file.relative_to(PACKAGE).parts[0]).stem)
    ]
    assert upward == []
