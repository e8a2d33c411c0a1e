"""Alerts and what people do about them, through a real broker and daemon.

Each test has an asset of its own. The press's seal is 0 tight, 1 worn (a warning) or 2 blown.
"""

import json

import numpy as np
import pytest
from lab.parts import Client, Daemon, Mosquitto, until
from support.press import (
    SECONDS,
    START,
    altered,
    cycles,
    make_recording,
    restamp,
    traffic,
    unfamiliar,
)

from edge_monitor.store.recorder import find_windows, start_of

ASSETS = 30


class Press:
    """One asset of the daemon, which is sent one cycle after another."""

    def __init__(self, name, client, daemon):
        self.name = name
        self.client = client
        self.daemon = daemon
        self.done = 0

    def send(self, messages):
        self.client.send(self.name, messages)
        self.client.settle(self.name)

    def play(self, recording, **options):
        self.send(traffic(recording, START + self.done * SECONDS, **options))
        self.done += len(recording)

    def run(self, *wear):
        self.play(make_recording(wear))

    def command(self, action, by="kim", **fields):
        replies = len(self.client.on(f"{self.name}/reply"))
        fields = {"component": "seal", "seconds": 3600, **fields}
        self.client.command(self.name, request=str(replies), action=action, by=by, **fields)
        return self.client.expect(f"{self.name}/reply", replies + 1)[-1]

    def alerts(self, component="seal"):
        return self.client.on(f"{self.name}/alerts/{component}")

    def moves(self, component="seal"):
        return [(alert["event"], alert["state"]) for alert in self.alerts(component)]

    def evidence(self):
        """The numbers of the cycles that are kept for the seal's latest alert."""
        files = find_windows(self.daemon.state, self.name, self.alerts()[-1]["id"])
        return {round((start_of(file) - START) / SECONDS) for file in files}


@pytest.fixture(scope="module")
def presses(press, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    assets = {f"press{{1..{ASSETS}}}": press / "press.bundle"}
    with (
        Mosquitto(folder) as broker,
        Client(broker.port) as client,
        Daemon(folder, broker.port, assets) as daemon,
    ):
        client.await_status("online")
        yield (Press(f"press{n}", client, daemon) for n in range(1, ASSETS + 1))


@pytest.fixture
def asset(presses):
    return next(presses)


def assert_only_a_data_alert(asset, cause):
    assert asset.alerts() == []
    (alert,) = asset.alerts("data")
    assert (alert["event"], alert["cause"]) == ("raised", cause)
    return alert


def test_alternating_verdicts_raise_one_alert_that_does_not_chatter(asset):
    asset.run(*[2, 0] * 10)
    assert asset.moves() == [("raised", "blown")]


def test_severity_moves_both_ways_under_alternating_verdicts(asset):
    asset.run(1, 1, *[2, 1] * 6)
    assert asset.moves() == [("raised", "worn"), ("changed", "blown")]
    asset.run(*[0, 1] * 6)
    assert asset.moves()[2:] == [("changed", "worn")]


def test_a_worse_fault_comes_off_the_shelf_although_the_alert_had_cleared(asset):
    asset.run(1, 1)
    asset.command("shelve")
    asset.run(0, 0, 2, 2)
    assert asset.moves()[2:] == [("cleared", "tight"), ("unshelved", "tight"), ("raised", "blown")]
    assert asset.evidence() >= {4, 5}


def test_a_shelf_for_what_has_since_turned_critical_is_declined(asset, cli):
    asset.run(1, 1, 2, 2)
    options = ["--reason", "only worn", "--config", asset.daemon.config]
    status, _, errors = cli("shelve", asset.name, "seal", "--seq", 1, *options)
    assert status == 2
    assert "changed since event 1" in errors
    assert not asset.alerts()[-1]["shelved"]
    assert cli("shelve", asset.name, "seal", "--seq", 2, *options)[0] == 0


def test_a_shelf_over_someone_elses_is_declined(asset):
    assert asset.command("shelve", by="kim")["done"]
    reply = asset.command("shelve", by="lee")
    assert not reply["done"]
    assert "kim has shelved it" in reply["message"]
    assert asset.alerts()[-1]["shelf"]["by"] == "kim"


def test_an_alert_raised_as_a_shelf_runs_out_has_the_windows_that_show_it(asset):
    asset.command("shelve")
    asset.run(0, 2, 2, 2)
    asset.play(altered(5, np.zeros_like), marks=False)
    asset.command("shelve", seconds=0.1)
    until(lambda: ("raised", "blown") in asset.moves())
    assert asset.evidence() == {1, 2, 3}
    assert asset.alerts()[-1]["evidence"]


def test_a_fault_that_worsened_on_the_shelf_has_the_windows_of_the_worse_state(asset):
    asset.command("shelve")
    asset.run(1, 1, 1, 1, 2, 2)
    asset.command("unshelve")
    assert asset.moves()[-1] == ("raised", "blown")
    assert asset.evidence() == {4, 5}


def test_an_alert_that_worsens_and_so_ends_its_shelf_has_the_new_windows(asset):
    asset.run(1, 1)
    asset.command("shelve")
    asset.run(1, 1, 1, 1, 2, 2)
    assert asset.moves()[-2:] == [("unshelved", "worn"), ("changed", "blown")]
    assert asset.evidence() >= {6, 7}


def test_who_acknowledged_and_when_stay_on_the_alert(asset):
    asset.run(2, 2)
    asset.command("acknowledge", by="kim", reason="seen")
    asset.command("shelve", by="lee")
    asset.command("unshelve", by="lee")
    asset.run(1, 1)
    raised, acknowledged, *_, changed = asset.alerts()
    assert changed["acknowledged"]
    assert changed["acknowledgement"] == {
        "time": acknowledged["time"],
        "by": "kim",
        "reason": "seen",
    }
    assert (changed["since"], changed["state_since"]) == (raised["time"], changed["time"])


@pytest.mark.parametrize("through", ["command line", "broker"])
def test_an_alert_that_cannot_be_confirmed_says_so_and_a_person_can_close_it(asset, cli, through):
    asset.run(2, 2)
    asset.play(unfamiliar(10))
    doubted = asset.alerts()[-1]
    assert doubted["active"] and doubted["unconfirmed"]
    assert "cannot be confirmed" in doubted["message"]

    if through == "broker":
        assert asset.command("close", reason="new seal")["done"]
    else:
        options = ["--by", "kim", "--reason", "new seal", "--config", asset.daemon.config]
        assert cli("close", asset.name, "seal", *options)[:2] == (
            0,
            f"{asset.name} seal: cleared\n",
        )
    asset.play(unfamiliar(3))
    closed = asset.alerts()[-1]
    assert (closed["event"], closed["by"], closed["reason"]) == ("cleared", "kim", "new seal")
    assert asset.moves("data") == [("raised", "unfamiliar")]


def test_marked_cycles_that_are_cut_short_raise_an_alert_that_says_so(asset):
    streams = make_recording([0] * 6).streams
    messages = []
    for cycle in range(6):
        t = START + 19 * cycle
        messages.append((t, "cycle", json.dumps({"t": t})))
        for sensor, stream in streams.items():
            samples = stream[cycle, : stream.shape[1] * 19 // SECONDS].tolist()
            messages.append((t, sensor, json.dumps({"t": t, "v": samples})))
    asset.send(messages)
    assert "shorter" in assert_only_a_data_alert(asset, "aborted")["message"]


@pytest.mark.parametrize("marks_go_on", [False, True])
def test_every_other_cycle_lost_raises_an_alert(asset, marks_go_on):
    messages = []
    for cycle in range(12):
        is_lost = cycle % 2
        for message in cycles(0, after=cycle):
            if not is_lost or (marks_go_on and message[1] == "cycle"):
                messages.append(message)
    asset.send(messages)
    assert asset.moves("data") == [("raised", "lost")]


def test_unmarked_samples_in_bursts_shorter_than_a_cycle_raise_an_alert(asset):
    messages = traffic(make_recording([0] * 8), marks=False)
    asset.send(message for message in messages if 0 < (message[0] - START) % SECONDS <= 7)
    assert asset.moves("data") == [("raised", "lost")]


@pytest.mark.parametrize("level", [1, 0], ids=["jammed", "dead"])
def test_a_machine_that_stands_still_while_marks_go_on_raises_an_alert(asset, level):
    rng = np.random.default_rng(0)
    asset.run(0)
    asset.play(altered(5, lambda x: level * x.max() + rng.normal(0, x.mean() / 300, x.shape)))
    assert_only_a_data_alert(asset, "no_cycle")


def test_a_machine_at_rest_raises_nothing(asset):
    for _ in range(3):
        asset.run(0, 0)
        asset.play(altered(6, np.zeros_like), marks=False)
    assert asset.alerts("+") == []
    assert asset.client.on(f"{asset.name}/health")[-1]["reason"] == "idle"


def test_two_gateways_with_clocks_apart_raise_an_alert(asset):
    first = cycles(*[0] * 10)
    second = restamp(traffic(make_recording([0] * 10, seed=1), marks=False), lambda _: 25)
    asset.send(sorted(first + second, key=lambda message: message[0]))
    assert asset.alerts() == []
    assert asset.alerts("data")[-1]["active"]


def test_a_backlog_of_healthy_cycles_does_not_clear_a_live_alert(asset):
    asset.run(2, 2, 2)
    asset.send(cycles(*[0] * 8, after=-180))
    asset.run(2, 2)
    assert [(alert["component"], alert["event"]) for alert in asset.alerts("+")] == [
        ("seal", "raised")
    ]
    assert len(asset.client.on(f"{asset.name}/health")) == 1
