"""The messages that the daemon publishes, and the commands that it takes."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

import msgspec

Severity = Literal["ok", "advisory", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Event = Literal["raised", "changed", "cleared", "acknowledged", "shelved", "unshelved"]
Action = Literal["acknowledge", "shelve", "unshelve", "close"]
Presence = Literal["online", "stopped", "offline"]
Status = Literal["ok", "degraded", "no_verdict"]
# The conditions follow the status signals of NAMUR NE 107.
Condition = Literal["good", "maintenance_required", "out_of_specification", "failure"]

# Each severity has a sign, so that colour never stands alone.
SIGNS = {"ok": "·", "advisory": "●", "warning": "▲", "critical": "■"}
Short = Annotated[str, msgspec.Meta(max_length=128)]
LONGEST_SHELF = 90 * 86_400  # This is in seconds.
MAX_SEQ = 2**53  # Every reader of JSON can count up to here.


class Message(msgspec.Struct, frozen=True, tag_field="schema", tag=1):
    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True):
    """What drove a verdict: the sensors, weightiest first, and the seconds within the window."""

    sensors: list[str]
    seconds: tuple[float, float]
    detail: str = ""  # This says it in words, such as how long a phase took.

    def __str__(self) -> str:
        where = f"{', '.join(self.sensors)} at {self.seconds[0]:g}-{self.seconds[1]:g} s"
        return f"{where}; {self.detail}" if self.detail else where


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    state: str
    severity: Severity | None  # It is None when the state is unknown.
    confidence: float
    evidence: Evidence | None = None  # Only a faulty state has evidence.
    score: float | None = None  # An anomaly model gives it, and above 1 is an anomaly.
    beyond_training: bool = False  # The fault is worse than anything in training.


class Diagnosis(Message, frozen=True, omit_defaults=True):
    id: str
    asset: str
    model: str
    start: str
    end: str
    status: Status
    reasons: list[str]
    components: dict[str, Verdict]
    backlog: bool = False  # A gateway forwarded the window late, so it is only history.
    mode: str = ""  # A machine with several modes, such as recipes, ran in this one.


class Shelf(msgspec.Struct, frozen=True, omit_defaults=True):
    since: str
    until: str
    by: str
    reason: str
    up_to: Severity | None = None  # This is the worst that it hides. Older shelves lack it.
    state: str | None = None  # This was shelved. It is None if the component was healthy.
    # These two are those of the data alert that was shelved, which forgets them when it clears.
    cause: str = ""
    sensors: tuple[str, ...] = ()


class Acknowledgement(msgspec.Struct, frozen=True):
    time: str
    by: str
    reason: str


class Alert(Message, frozen=True, omit_defaults=True):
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
    since: str | None  # This is when it was raised.
    shelved: bool
    shelf: Shelf | None
    by: str | None  # `by` and `reason` tell who brought about this event, and why.
    reason: str | None
    state_since: str | None = None
    acknowledgement: Acknowledgement | None = None  # The latest stays until the next `raised`.
    detail: str = ""  # This is what `message` has in brackets.
    beyond_training: bool = False
    unconfirmed: bool = False  # The component has been `unknown` for long.
    # Only the `data` alert has these: why, the sensors at fault, and the unjudged components.
    cause: str = ""
    sensors: tuple[str, ...] = ()
    components: tuple[str, ...] = ()

    @property
    def has_samples(self) -> bool:
        """Whether there are samples of its trouble, for the recorder to keep as evidence."""
        return self.cause not in ("silent", "aborted")


class Command(Message, frozen=True):
    request: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    action: Action
    component: Short
    by: Short = ""
    seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_SHELF)] | None = None
    reason: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    seq: int | None = None  # The command is declined if there has been an event after this one.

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
    reason: str  # This concerns the whole asset, as `idle` does, and may be empty.
    sensors: dict[str, SensorHealth]


class DaemonStatus(Message, frozen=True):
    name: str
    status: Presence
    version: str
    device: str
    models: dict[str, str]  # The keys are assets.
    problems: list[str] = []  # The daemon is working around these.


class Ping(Message, frozen=True):
    request: str
    replay: bool = False  # A replay begins, so samples that go back in time are no backlog.


class Pong(Message, frozen=True):
    """Everything that the broker sent before the ping has been taken in and answered."""

    request: str
    receiving: bool  # A source of this asset's samples seems to be running.


def format_time(epoch: float) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=round(epoch * 1000))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def make_id(*parts: object) -> str:
    """The same parts always give the same id, so a subscriber can tell a repeat."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()
