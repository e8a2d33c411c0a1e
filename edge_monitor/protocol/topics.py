"""Topic names."""

from typing import NamedTuple

ROOT = "edge-monitor/"


class OutboundMessage(NamedTuple):
    """A message on its way out. Numbers rise in the order of sending."""

    number: int
    topic: str
    payload: bytes

    @property
    def is_alert(self) -> bool:
        return self.topic.startswith(ROOT) and self.topic.count("/") == 3

    @property
    def retained(self) -> bool:
        return self.is_alert or self.topic == health(asset_of(self.topic))


def asset_of(topic: str) -> str:
    return topic.split("/")[1]


def sensor(asset: str, name: str) -> str:
    return f"sensors/{asset}/{name}"


def replayed(asset: str, name: str) -> str:
    """For an asset whose own topics carry another format."""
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
