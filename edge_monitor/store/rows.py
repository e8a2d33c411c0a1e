"""What the rows of the daemon's state hold, and which of them must outlive a power cut.

Each row has a section, a key and a value. The value is JSON, or the payload of a message.

    section                  key                 value                               durable
    alert                    asset/component     the latest event                    yes
    outbox:DESTINATION:KIND  number topic        a message that is still to go       if an alert
    progress                 asset               a `Progress`                        no
    timeline                 asset               the number of its latest timeline   yes
    request                  asset/request       the number at which a command came  yes
    reply                    asset/request       the answer to that command          yes
    daemon                   `number`            see `state.py`                      yes
    daemon                   `filters`           the session's subscriptions         yes
    set_aside                where it came from  something that could not be read    yes
"""

import re
from datetime import datetime
from functools import cache

import msgspec

from edge_monitor.alerts.coverage import CoverageState
from edge_monitor.alerts.observation import Observation
from edge_monitor.protocol.messages import Alert, Health, Reply
from edge_monitor.protocol.topics import BROKER, MessageKind, OutboundMessage
from edge_monitor.store.sample_log import Bookmark

DURABLE = {"alert", "timeline", "request", "reply", "daemon", "set_aside"}
MESSAGE_KEY = re.compile(r"[0-9]{16} [^#+\0]+")  # MQTT allows no wildcard in a message's topic.


class Progress(msgspec.Struct, frozen=True):
    """How far one asset has been dealt with."""

    bookmark: Bookmark
    # The keys are components.
    observations: dict[str, list[Observation]] = msgspec.field(name="sightings")
    health: Health | None
    coverage: CoverageState = msgspec.field(default_factory=CoverageState)


@cache
def is_durable(section: str) -> bool:
    match section.split(":"):
        case ["outbox", _, kind]:
            return kind == MessageKind.ALERT
        case _:
            return section in DURABLE


def alert_key(alert: Alert) -> str:
    return f"{alert.asset}/{alert.component}"


@cache
def outbox_section(destination: str, kind: MessageKind) -> str:
    return f"outbox:{destination}:{kind}"


def message_key(message: OutboundMessage) -> str:
    """The keys sort in the order of sending."""
    return f"{message.number:016} {message.topic}"


def read_message(key: str, payload: bytes, destination: str, kind: MessageKind) -> OutboundMessage:
    number, _, topic = key.partition(" ")
    return OutboundMessage(int(number), topic, payload, kind, (destination,))


def read_alert(event: bytes) -> Alert:
    """Raises ValueError unless it is an event from which the daemon could carry on."""
    try:
        alert = msgspec.json.decode(event, type=Alert)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if alert.shelf:
        datetime.fromisoformat(alert.shelf.since)
        datetime.fromisoformat(alert.shelf.until)
    return alert


def check_row(section: str, key: str, value: bytes) -> None:
    """Raises ValueError if the row cannot be used."""
    match section.split(":"):
        case ["alert"]:
            if key != alert_key(read_alert(value)):
                raise ValueError("it holds another alert than its key says")
        case ["outbox", _, kind]:
            if not MESSAGE_KEY.fullmatch(key):
                raise ValueError("its key is not a number and a topic")
            if MessageKind(kind) is MessageKind.ALERT:
                read_alert(value)
        case ["progress"]:
            msgspec.json.decode(value, type=Progress)
        case ["timeline"] | ["request"]:
            msgspec.json.decode(value, type=int)
        case ["reply"]:
            msgspec.json.decode(value, type=Reply)
        case ["daemon"] if key == "number":
            msgspec.json.decode(value, type=int)
        case ["daemon"] if key == "filters":
            msgspec.json.decode(value, type=list[str])
        case ["set_aside"]:
            pass
        case _:
            raise ValueError("no such row is known")


def upgraded_section(section: str, key: str) -> str:
    """Say where a row belongs now. Format 2 knew one destination, and did not store kinds."""
    if section == "unsent":
        return outbox_section(BROKER, MessageKind.ALERT)
    if section != "waiting":
        return section
    _, _, topic = key.partition(" ")
    match topic.split("/"):
        case ["edge-monitor", _, "diagnosis" | "health" | "reply" | "pong" as leaf]:
            return outbox_section(BROKER, MessageKind(leaf))
        case _:
            return outbox_section(BROKER, MessageKind.GATEWAY_REQUEST)
