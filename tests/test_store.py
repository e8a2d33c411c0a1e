import pytest
from test_alerts import play

from edge_monitor.errors import UserError
from edge_monitor.store import Store


def test_unsent_alerts_and_the_latest_state_outlive_the_process(tmp_path):
    raised, changed, cleared = events = play("112200")
    store = Store(tmp_path)
    store.add(events)
    store.mark_sent([raised])
    store.close()
    store = Store(tmp_path)
    assert store.unsent() == [changed, cleared]
    assert (store.latest("rig1"), store.latest("rig2")) == ([cleared], [])


def test_two_daemons_cannot_share_a_folder(tmp_path):
    first = Store(tmp_path)
    with pytest.raises(UserError, match="another daemon uses"):
        Store(tmp_path)
    first.close()
