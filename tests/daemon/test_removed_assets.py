"""An asset with a critical alert leaves a real daemon's configuration."""

import pytest
from lab.parts import Client, Daemon, until
from support.press import cycles

pytestmark = pytest.mark.field

QUICK = """
from edge_monitor.daemon import runner
runner.HANDOVER_SECONDS = runner.ASK_AGAIN_SECONDS = 0.5
"""


def daemon_with(assets, folder, broker, press, name="test"):
    models = dict.fromkeys(assets, press / "press.bundle")
    return Daemon(folder / name, broker.port, models, name=name, prelude=QUICK)


def rename(daemon, old, new):
    text = daemon.config.read_text()
    daemon.config.write_text(text.replace(f'[assets."{old}"]', f'[assets."{new}"]'))


def raise_alerts(client, assets):
    client.await_status("online")
    for asset in assets:
        client.send(asset, cycles(2, 2))
    return [client.expect(f"{asset}/alerts/seal", 1)[0] for asset in assets]


def latest(client, asset):
    return client.on(f"{asset}/alerts/seal")[-1]


def test_its_alert_is_withdrawn_after_a_reload_or_a_restart(broker, press, tmp_path):
    assets = ["a", "b", "stays"]
    with daemon_with(assets, tmp_path, broker, press) as daemon, Client(broker.port) as client:
        raised, _, _ = raise_alerts(client, assets)
        client.command("b", request="1", action="shelve", component="seal", seconds=9999)
        client.expect("b/reply", 1)

        rename(daemon, "a", "new-a")
        daemon.reload()
        withdrawn = client.expect("a/alerts/seal", 2)[1]
        assert (withdrawn["id"], withdrawn["seq"]) == (raised["id"], 2)
        assert (withdrawn["event"], withdrawn["active"]) == ("cleared", False)
        assert "removed or renamed" in withdrawn["reason"]
        assert "removed or renamed" in withdrawn["message"]

        daemon.kill()
        rename(daemon, "b", "new-b")
        rename(daemon, "new-a", "a")
        daemon.start()
        until(lambda: not latest(client, "b")["active"])
        assert not latest(client, "b")["shelved"]
        assert latest(client, "stays")["active"]

        # An asset that returns carries on with its `seq`, and counts its verdicts anew.
        client.await_status("online")
        client.send("a", cycles(2, 2, after=2))
        until(lambda: latest(client, "a")["active"])
        assert (latest(client, "a")["seq"], latest(client, "a")["time"][14:19]) == (3, "01:20")


def test_an_asset_that_moves_to_another_daemon_keeps_its_alert(broker, press, tmp_path):
    with (
        daemon_with(["a", "gone"], tmp_path, broker, press) as first,
        Client(broker.port) as client,
    ):
        raised, _ = raise_alerts(client, ["a", "gone"])
        with daemon_with(["a"], tmp_path, broker, press, "second") as second:
            until(lambda: client.on("_daemon/second"))
            second.kill()
            until(lambda: client.on("_daemon/second")[-1]["status"] == "offline")

            # The withdrawal of the other alert shows that the first daemon has decided.
            rename(first, "a", "x")
            rename(first, "gone", "y")
            first.reload()
            until(lambda: not latest(client, "gone")["active"])
            assert latest(client, "a") == raised

            second.start()
            until(lambda: first.said("another daemon has the alert"))
            assert latest(client, "a") == raised
            client.send("a", cycles(0, 0, after=2))
            until(lambda: not latest(client, "a")["active"])
    cleared = latest(client, "a")
    assert (cleared["id"], cleared["seq"], cleared["reason"]) == (raised["id"], 2, None)
