"""The messages that the daemon publishes, and the commands that it takes."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

import msgspec

Severity = Literal["ok", "advisory", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Event = Literal["raised", "changed", "cleared", "acknowledged", "shelved", "unshelved"]
Presence = Literal["online", "stopped", "offline"]
Status = Literal["ok", "degraded", "no_verdict"]
# After the status signals of NAMUR NE 107.
Condition = Literal["good", "maintenance_required", "out_of_specification", "failure"]

# So that colour never stands alone.
SIGNS = {"ok": "·", "advisory": "●", "warning": "▲", "critical": "■"}
Short = Annotated[str, msgspec.Meta(max_length=128)]
LONGEST_SHELF = 90 * 86_400


class Message(msgspec.Struct, frozen=True, tag_field="schema", tag=1):
    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Evidence(msgspec.Struct, frozen=True):
    """What drove a verdict: the sensors, weightiest first, and the seconds within the window."""

    sensors: list[str]
    seconds: tuple[float, float]

    def __str__(self) -> str:
        return f"{', '.join(self.sensors)} at {self.seconds[0]:g}-{self.seconds[1]:g} s"


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    state: str
    severity: Severity | None  # None when the state is unknown
    confidence: float
    evidence: Evidence | None = None  # for a faulty state
    score: float | None = None  # of an anomaly model: above 1 is an anomaly
    beyond_training: bool = False  # the fault is worse than anything in training


class Diagnosis(Message, frozen=True):
    id: str
    asset: str
    model: str
    start: str
    end: str
    status: Status
    reasons: list[str]
    components: dict[str, Verdict]


class Shelf(msgspec.Struct, frozen=True):
    since: str
    until: str
    by: str
    reason: str


class Alert(Message, frozen=True):
    id: str
    seq: int
    asset: str
    component: str
    event: Event
    active: bool
    acknowledged: bool
    state: str
    severity: Severity
    confidence: float
    time: str
    message: str
    advice: str
    evidence: Evidence | None
    since: str | None = None  # when it was raised
    shelved: bool = False
    shelf: Shelf | None = None
    by: str | None = None  # who brought about this event, and why
    reason: str | None = None


class Command(Message, frozen=True):
    request: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    action: Literal["acknowledge", "shelve", "unshelve"]
    component: Short
    by: Short = ""
    seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_SHELF)] | None = None
    reason: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    seq: int | None = None  # the event that was seen; a later one is then not acknowledged

    def __post_init__(self) -> None:
        if self.action == "shelve" and not self.seconds:
            raise ValueError("to shelve, give `seconds`")


class Reply(Message, frozen=True):
    request: str
    done: bool
    message: str


class SensorHealth(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Condition
    reason: str = ""
    detail: str = ""


class Health(Message, frozen=True):
    asset: str
    time: str
    status: Condition
    reason: str  # of the asset as a whole, such as `idle`; empty if the sensors say it all
    sensors: dict[str, SensorHealth]


class DaemonStatus(Message, frozen=True):
    name: str
    status: Presence
    version: str
    device: str
    models: dict[str, str]  # by asset
    problems: list[str] = []  # that the daemon is working around


class Ping(Message, frozen=True):
    request: str


class Pong(Message, frozen=True):
    """Everything that the broker sent before the ping has been taken in and answered."""

    request: str
    receiving: bool  # a source of this asset's samples seems to be running


def format_time(epoch: float) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=round(epoch * 1000))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def make_id(*parts: object) -> str:
    """The same parts always give the same id, so a subscriber can tell a repeat."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()
