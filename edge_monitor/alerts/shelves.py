"""What a shelf hides, and for how long. It covers what the person saw, and anything milder."""

from datetime import datetime

from edge_monitor.alerts.coverage import STATE_BY_CAUSE
from edge_monitor.alerts.observation import Observation
from edge_monitor.protocol.messages import SEVERITIES, Alert, Command, Shelf, format_time


def make_shelf(command: Command, active: Alert | None, wall: float) -> Shelf:
    assert command.seconds
    since = format_time(wall)
    until = format_time(wall + command.seconds)
    if active:
        return Shelf(
            since,
            until,
            command.by,
            command.reason,
            up_to=active.severity,
            state=active.state,
            cause=active.cause,
            sensors=active.sensors,
        )
    # A healthy component is shelved ahead of work on it, which may cause any alert.
    return Shelf(since, until, command.by, command.reason, "critical")


def why_not_hidden(shelf: Shelf, trouble: Observation, active: Alert | None) -> str | None:
    """The reason for which this trouble ends the shelf, or None if the shelf hides it."""
    if shelf.up_to == "critical":
        return None
    state = trouble.state
    excess = SEVERITIES.index(state.severity) - SEVERITIES.index(shelf.up_to or "ok")
    if excess < 0:
        return None
    if excess > 0:
        return f"it has turned {state.severity}"
    if state.name != shelf.state:
        return f"it has turned into {state.name.replace('_', ' ')}"
    was_aggravated = active and Observation.shown_by(active).is_aggravated
    if trouble.is_aggravated and not was_aggravated:
        return "it has become worse"
    return _other_data_trouble(trouble, shelf) if shelf.cause else None


def _other_data_trouble(trouble: Observation, shelf: Shelf) -> str | None:
    """One state of the data alert stands for many troubles, and the person saw only one of them."""
    if STATE_BY_CAUSE.get(trouble.cause) != STATE_BY_CAUSE.get(shelf.cause):
        return "it has another cause"
    if others := [sensor for sensor in trouble.sensors if sensor not in shelf.sensors]:
        return f"it now concerns {', '.join(others)}"
    return None


def seconds_left(shelf: Shelf, wall: float) -> float:
    """It is never more than was asked for, even if the host's clock has been set back."""
    try:
        since = datetime.fromisoformat(shelf.since).timestamp()
        until = datetime.fromisoformat(shelf.until).timestamp()
    except ValueError:
        return 0.0
    return until - max(since, wall)
