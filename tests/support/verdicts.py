"""Each timeline has a character per window: a state's number, `?` unknown, `-` no verdict.

`!` is state 1, and worse than anything in training. `a`, `s`, `u` and `c` acknowledge, shelve,
unshelve and close. In `brief`, an acknowledged event is marked with a star.
"""

import contextlib
from datetime import datetime

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import Declined
from edge_monitor.base.now import Now
from edge_monitor.config.machine import load_machine
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Command, Diagnosis, Verdict, format_time

RIG = load_machine("uci-rig")
STATES = RIG.components["valve"].states
NAMES = [state.name for state in STATES]
SHELF = 6  # windows
COMMANDS = {"a": "acknowledge", "s": "shelve", "u": "unshelve", "c": "close"}
VERDICTS = {str(n): Verdict(state.name, state.severity, 0.99) for n, state in enumerate(STATES)}
VERDICTS["?"] = Verdict("unknown", None, 0)
VERDICTS["!"] = Verdict(STATES[1].name, STATES[1].severity, 0.99, beyond_training=True)


def play(timeline, machine=RIG, latest=(), wall=0, shelf=SHELF, **settings):
    alerts = Alerts("rig1", machine, Asset("", **settings))
    events = alerts.resume(latest, {}, Now(wall, 0))
    for at, mark in enumerate(timeline):
        now = Now(wall + at, at)
        events += alerts.tick(now)
        if mark in COMMANDS:
            with contextlib.suppress(Declined):
                command = Command("r", COMMANDS[mark], "valve", "kim", shelf, "new seal")
                events += alerts.on_command(command, now)
        verdicts = {"valve": VERDICTS[mark]} if mark in VERDICTS else {}
        diagnosis = Diagnosis(str(at), "rig1", "", "", format_time(now.wall), "ok", [], verdicts)
        events += alerts.on_diagnosis(diagnosis)
    return events


def seconds_of(event):
    return round(datetime.fromisoformat(event.time).timestamp())


def brief(events):
    stars = {True: "*", False: ""}
    return [
        f"{seconds_of(e)} {e.event} {NAMES.index(e.state)}{stars[e.acknowledged]}" for e in events
    ]
