import time

from edge_monitor.views.web.sessions import FILE_NAME, SESSION_SECONDS, Sessions


def test_a_cookie_expires_on_the_server(tmp_path, monkeypatch):
    cookie = Sessions(tmp_path, "token").begin()
    assert Sessions(tmp_path, "token").admits(cookie)
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr("time.time", lambda: later)
    assert not Sessions(tmp_path, "token").admits(cookie)


def test_ending_a_session_ends_no_other_and_lasts_across_a_restart(tmp_path):
    sessions = Sessions(tmp_path, "token")
    ended = sessions.begin()
    other = sessions.begin()
    sessions.end(ended)
    for each in (sessions, Sessions(tmp_path, "token")):
        assert not each.admits(ended)
        assert each.admits(other)


def test_a_new_token_or_a_ruined_file_ends_all_sessions(tmp_path):
    cookie = Sessions(tmp_path, "token").begin()
    assert cookie not in (tmp_path / FILE_NAME).read_text()
    assert not Sessions(tmp_path, "new token").admits(cookie)
    (tmp_path / FILE_NAME).write_text("[")
    assert not Sessions(tmp_path, "token").admits(cookie)
