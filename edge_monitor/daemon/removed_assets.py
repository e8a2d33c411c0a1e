"""What becomes of the alerts of an asset that has left the configuration.

No verdict of this daemon's will ever clear them. If another daemon watches the asset, it carries on
from the retained alerts, and this one forgets them. If no daemon has it, they are withdrawn. If a
daemon has it but is not running, they stay as they are, and the question is asked again later.
"""

import contextlib
from collections.abc import Container, Mapping

import structlog

from edge_monitor.alerts.asset import withdraw
from edge_monitor.base.now import Now
from edge_monitor.daemon.watched_asset import announce
from edge_monitor.mqtt.other_daemons import Claims
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import MAX_SEQ, Alert
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.rows import read_alert
from edge_monitor.store.state import Store

log = structlog.get_logger()

REASON = "withdrawn, because the asset was removed or renamed"


def open_alerts(store: Store, watched: Container[str]) -> list[Alert]:
    """Give the alerts that are active or shelved, of assets that are not watched."""
    unwatched = (alert for alert in store.alerts() if alert.asset not in watched)
    return [alert for alert in unwatched if alert.active or alert.shelved]


def settle(store: Store, alerts: list[Alert], claims: Claims, now: Now) -> list[OutboundMessage]:
    events = []
    for alert in alerts:
        if alert.asset in claims.watched:
            log.info("another daemon has the alert", asset=alert.asset, component=alert.component)
            store.forget_alert(alert)
        elif alert.asset not in claims.listed:
            latest = _latest_event(alert, claims.alerts)
            store.put_alert(latest)
            events += withdraw(latest, REASON, now)
        store.forget_verdicts(alert.asset)
    messages = [store.enqueue(topic, event) for topic, event in announce(events)]
    store.commit()
    return messages


def _latest_event(own: Alert, retained: Mapping[str, bytes]) -> Alert:
    """Another daemon may have had the asset in between, and `seq` must go on from its events."""
    with contextlib.suppress(KeyError, ValueError):
        theirs = read_alert(retained[topics.alert(own.asset, own.component)])
        is_the_same_alert = (theirs.asset, theirs.component) == (own.asset, own.component)
        if is_the_same_alert and own.seq < theirs.seq < MAX_SEQ:
            return theirs
    return own
