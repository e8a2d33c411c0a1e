"""The machine description: sensors, window, and components with their states."""

from typing import Annotated, Literal

from msgspec import Meta, field

from edge_monitor.base.errors import UserError
from edge_monitor.builtin import locate
from edge_monitor.config.tomlfile import PositiveSeconds, Table, check_name, read_toml
from edge_monitor.protocol.messages import Severity

UNKNOWN = "unknown"  # This is the state of a component that cannot be judged.
MARK = "cycle"  # Cycle marks go by this name, in a topic or a table, as if they were a sensor.
DATA = "data"  # The alert on lost data goes by this name, as if it were a component.
MAX_HZ = 10_000.0
Rate = Annotated[float, Meta(ge=1e-6, le=MAX_HZ)]

# Without a kind, training decides. It also adds inputs of the last three, which no sensor measures:
# how long one phase of a cycle took, how long all of its work did, and a sensor's highest reading.
Kind = Literal["", "condition", "mode", "switch", "step", "duration", "pace", "peak"]
DERIVED = ("duration", "pace", "peak")


class Sensor(Table, frozen=True, omit_defaults=True):
    hz: Rate
    unit: str = ""
    column: str = ""  # This is its heading or tag in a recording, if that is not its name.
    kind: Kind = ""


class Windowing(Table, frozen=True):
    """Cycles of `seconds` or, given a hop, sliding windows of that length."""

    seconds: PositiveSeconds
    hop: PositiveSeconds | None = None

    @property
    def period(self) -> float:
        """Seconds from one verdict to the next."""
        return self.hop or self.seconds


class State(Table, frozen=True):
    name: str
    severity: Severity
    label: float | None = None  # In a recording, this number may stand for the name.
    advice: str = ""


class Component(Table, frozen=True):
    states: Annotated[list[State], Meta(min_length=2)]

    def __post_init__(self) -> None:
        names = [state.name for state in self.states]
        labels = [state.label for state in self.states if state.label is not None]
        for name in names:
            check_name("a state", name)
        if UNKNOWN in names:
            raise ValueError(f"the state name {UNKNOWN!r} is reserved; choose another")
        if len(set(names)) < len(names) or len(set(labels)) < len(labels):
            raise ValueError("two states share a name or a label")
        healthy, *faulty = self.states
        if healthy.severity != "ok" or any(state.severity == "ok" for state in faulty):
            raise ValueError("the first state, and no other, must have the severity 'ok'")


class Machine(Table, frozen=True):
    name: str
    window: Windowing
    sensors: Annotated[dict[str, Sensor], Meta(min_length=1)]
    components: dict[str, Component] = field(default_factory=dict)
    format: Literal[1] = 1

    def __post_init__(self) -> None:
        check_name("a machine", self.name)
        for name in self.sensors:
            check_name("a sensor", name)
        for name in self.components:
            check_name("a component", name)
        if DATA in self.components:
            raise ValueError(f"the component name {DATA!r} is reserved; choose another")
        if MARK in self.sensors:
            raise ValueError(f"the sensor name {MARK!r} is reserved for marks; choose another")

    @property
    def derived(self) -> list[str]:
        """The inputs that are worked out from a cycle that varies."""
        return [name for name, sensor in self.sensors.items() if sensor.kind in DERIVED]


def load_machine(name_or_path: str) -> Machine:
    path = locate(name_or_path, ".toml")
    machine = read_toml(path, Machine)
    for name, sensor in machine.sensors.items():
        if sensor.kind in DERIVED:
            raise UserError(f"{path}: the kind of {name} must be condition, mode, switch or step")
    return machine
