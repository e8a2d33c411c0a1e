"""Topic names, and the form in which the daemon's messages travel to their destinations."""

from enum import StrEnum, auto
from typing import NamedTuple

ROOT = "edge-monitor/"
BROKER = "broker"  # This destination gets every kind of message.
NOT_STORED = 0  # This is the number of a message that has no row in the store.


class MessageKind(StrEnum):
    """What an outbound message is. That decides how it is stored, ordered and retried."""

    ALERT = auto()
    HEALTH = auto()
    STATUS = auto()
    DIAGNOSIS = auto()
    REPLY = auto()
    PONG = auto()
    GATEWAY_REQUEST = auto()  # A Sparkplug rebirth request is one.


RETAINED_KINDS = frozenset({MessageKind.ALERT, MessageKind.HEALTH, MessageKind.STATUS})


class OutboundMessage(NamedTuple):
    number: int  # It rises in the order of sending.
    topic: str
    payload: bytes
    kind: MessageKind
    destinations: tuple[str, ...] = (BROKER,)  # These have yet to take it.

    @property
    def is_alert(self) -> bool:
        return self.kind is MessageKind.ALERT

    @property
    def retained(self) -> bool:
        return self.kind in RETAINED_KINDS

    def only_for(self, destination: str) -> "OutboundMessage":
        """Give the copy that one destination delivers, and then hands back as sent."""
        if self.destinations == (destination,):
            return self
        return self._replace(destinations=(destination,))


def asset_of(topic: str) -> str:
    return topic.split("/")[1]


def sensor(asset: str, name: str) -> str:
    return f"sensors/{asset}/{name}"


def replayed(asset: str, name: str) -> str:
    """A replay uses this topic for an asset whose own topics carry another format."""
    return f"edge-monitor/{asset}/replay/{name}"


def diagnosis(asset: str) -> str:
    return f"edge-monitor/{asset}/diagnosis"


def alert(asset: str, component: str) -> str:
    return f"edge-monitor/{asset}/alerts/{component}"


def health(asset: str) -> str:
    return f"edge-monitor/{asset}/health"


def command(asset: str) -> str:
    return f"edge-monitor/{asset}/command"


def reply(asset: str) -> str:
    return f"edge-monitor/{asset}/reply"


def ping(asset: str) -> str:
    return f"edge-monitor/{asset}/ping"


def pong(asset: str) -> str:
    return f"edge-monitor/{asset}/pong"


def status(daemon: str) -> str:
    return f"edge-monitor/_daemon/{daemon}"
