"""Each timeline has a character per window: a state's number, `?` unknown, `-` no verdict.

`a`, `s` and `u` acknowledge, shelve and unshelve. An acknowledged event is marked with a star.
"""

import contextlib

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import Declined, Now
from edge_monitor.config.machine import load_machine
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Command, Diagnosis, Verdict, format_time

RIG = load_machine("uci-rig")
STATES = RIG.components["valve"].states
NAMES = [state.name for state in STATES]
SHELF = 6  # windows
COMMANDS = {"a": "acknowledge", "s": "shelve", "u": "unshelve"}


def play(timeline, machine=RIG, latest=(), wall=0, **settings):
    alerts = Alerts("rig1", machine, Asset("", **settings))
    events = alerts.resume(latest, {}, Now(wall, 0))
    for at, mark in enumerate(timeline):
        now = Now(wall + at, at)
        events += alerts.tick(now)
        verdicts = {"valve": Verdict("unknown", None, 0)} if mark == "?" else {}
        if mark.isdigit():
            verdicts = {"valve": Verdict(NAMES[int(mark)], STATES[int(mark)].severity, 0.99)}
        if mark in COMMANDS:
            with contextlib.suppress(Declined):
                command = Command("r", COMMANDS[mark], "valve", "kim", SHELF, "new seal")
                events += alerts.on_command(command, now)
        diagnosis = Diagnosis(str(at), "rig1", "", "", format_time(now.wall), "ok", [], verdicts)
        events += alerts.on_diagnosis(diagnosis)
    return events
