"""Fills in the fields that an event of an earlier release lacks, as far as the event tells them."""

from msgspec import structs

from edge_monitor.protocol.messages import Acknowledgement, Alert, Shelf


def with_newer_fields(alert: Alert) -> Alert:
    if alert.event == "acknowledged" and not alert.acknowledgement:
        acknowledgement = Acknowledgement(alert.time, alert.by or "", alert.reason or "")
        alert = structs.replace(alert, acknowledgement=acknowledgement)
    if alert.event in ("raised", "changed") and not alert.state_since:
        alert = structs.replace(alert, state_since=alert.time)
    if alert.shelf and not alert.shelf.up_to:
        alert = structs.replace(alert, shelf=_with_extent(alert.shelf, alert))
    return alert


def _with_extent(shelf: Shelf, alert: Alert) -> Shelf:
    if alert.active:
        return structs.replace(shelf, up_to=alert.severity, state=alert.state)
    if alert.event == "shelved":
        return structs.replace(shelf, up_to="critical")
    # The alert has cleared since, so nothing tells what was shelved. The shelf then hides nothing.
    return structs.replace(shelf, up_to="ok")
