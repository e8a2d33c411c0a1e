"""The names of states, sensors and components, as people write them in their files."""

import contextlib
import math
import re
import unicodedata

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Component
from edge_monitor.config.tomlfile import MAX_NAME_LENGTH


def state_number(where: str, component: Component, cell: str) -> int:
    """A label is a state's number, or its name in any letter case and with spaces or not."""
    number = math.nan
    with contextlib.suppress(ValueError):
        number = float(cell)
    for index, state in enumerate(component.states):
        if as_name(cell).lower() == state.name.lower() or number == state.label:
            return index
    known = [
        state.name if state.label is None else f"{state.label:g} or {state.name}"
        for state in component.states
    ]
    raise UserError(f"{where} has no state {cell[:40]!r}; choose from {', '.join(known)}")


def as_shown(text: str) -> str:
    """Texts that look alike come out equal, whichever spaces and forms of letters they have."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def as_name(text: str) -> str:
    """Makes the text fit to be a level of an MQTT topic."""
    return re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:MAX_NAME_LENGTH]
