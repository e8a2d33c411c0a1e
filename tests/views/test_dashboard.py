"""A real browser and plain HTTP, against a real daemon."""

import json
import re
import socket
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from lab.parts import PATIENCE, Client, Daemon, Mosquitto, need, until
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from support.press import cycles

RULES = Path(__file__).parents[2] / "deploy/prometheus-rules.yml"
MARKUP = '<img src=x onerror="document.title=1">'
TOKEN = "0123456789abcdef"
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def plant(press, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    names = ["worn", "blown", "guarded", "counted", "again", "idle{1..1000}"]
    assets = dict.fromkeys(names, press / "press.bundle")
    with (
        Mosquitto(folder) as broker,
        Client(broker.port) as client,
        Daemon(folder, broker.port, assets, each="data_timeout = 9999") as daemon,
    ):
        client.await_status("online")
        yield SimpleNamespace(broker=broker, client=client, url=daemon.url)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.set_default_timeout(PATIENCE * 1000)
    troubles = []
    page.on("pageerror", troubles.append)
    page.on("request", lambda request: "//127.0.0.1" in request.url or troubles.append(request))
    yield page
    page.close()
    assert not troubles


def fetch(url, body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_an_alert_appears_is_acknowledged_and_the_retained_message_changes(plant, page):
    page.goto(f"{plant.url}/alerts")
    plant.client.send("worn", cycles(0, 1, 1))
    card = page.locator(".card", has_text="worn seal: worn")
    expect(card).to_contain_text("Order a seal.")
    with page.expect_download() as download:
        card.get_by_text("Evidence").click()
    assert pd.read_csv(download.value.path())["cycle"].count() == 3

    card.get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Your name").fill(MARKUP)
    page.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(card).to_contain_text(f"by {MARKUP}")
    assert not page.locator("img").count()
    with Client(plant.broker.port) as latecomer:
        (retained,) = latecomer.expect("worn/alerts/seal", 1)
    assert (retained["acknowledged"], retained["by"]) == (True, MARKUP)

    card.get_by_role("button", name="Shelve").click()
    page.get_by_label("Reason").fill("seal on order")
    page.get_by_label("For").select_option("1 day")
    page.get_by_role("dialog").get_by_role("button", name="Shelve").click()
    expect(card).to_contain_text("seal on order")
    expect(page.locator(".event", has_text="worn seal")).to_have_count(3)


def test_among_a_thousand_assets_the_worst_rises_to_the_top_on_a_phone(plant, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(plant.url)
    plant.client.send("blown", cycles(2, 2))
    first = page.locator("a.row").first
    expect(first).to_contain_text("blown critical")
    expect(first).to_contain_text("s ago")
    page.get_by_label("Find an asset").fill("BLO")
    expect(page.locator("a.row:visible")).to_have_count(1)
    first.click()
    expect(page.locator("figure")).to_have_count(3)
    assert page.locator("figure rect.mark.critical").count()
    assert all(band.get_attribute("d") for band in page.locator("path.band").all())
    expect(page.locator(".strips rect.critical")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


SHELVE = json.dumps(
    {"request": "1", "action": "shelve", "component": "seal", "seconds": 9}
).encode()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "plant.example"},
        {"Host": "127.0.0.1.plant.example"},
        {"Origin": "http://plant.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_another_origin_or_a_foreign_host_changes_and_reveals_nothing(plant, headers):
    for path in ("/", "/?since=", "/metrics", "/healthz", "/assets/guarded"):
        status, text = fetch(plant.url + path, **headers)
        assert status == 403 and "guarded" not in text
    command = f"{plant.url}/assets/guarded/command"
    assert fetch(command, SHELVE, Content_Type="application/json", **headers)[0] == 403
    assert fetch(command, SHELVE, Content_Type="text/plain")[0] == 415
    assert not plant.client.on("guarded/alerts/+")


def test_a_command_that_is_sent_again_gets_the_first_reply_again(plant):
    def send(request, action):
        body = {"request": request, "action": action, "component": "seal", "seconds": 9999}
        url = f"{plant.url}/assets/again/command"
        return fetch(url, json.dumps(body).encode(), Content_Type="application/json")

    declined = send("1", "unshelve")
    with ThreadPoolExecutor(4) as threads:
        done, *repeats = threads.map(send, "2222", ["shelve"] * 4)
    assert (declined[0], done[0]) == (409, 200)
    assert repeats == [done] * 3
    assert send("1", "unshelve") == declined
    plant.client.settle("again")
    assert [event["event"] for event in plant.client.on("again/alerts/seal")] == ["shelved"]


def test_metrics_and_their_rules(plant):
    plant.client.send("counted", [*cycles(2, 2), (0, "P", b"oops")])
    until(lambda: 'reason="malformed"' in fetch(f"{plant.url}/metrics")[1])
    plant.client.expect("counted/alerts/seal", 1)
    text = fetch(f"{plant.url}/metrics")[1]
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    values = {(s.name.removeprefix("edge_monitor_"), *s.labels.values()): s.value for s in samples}
    assert values["messages_total", "counted"] == 123
    assert values["windows_total", "counted", "ok"] == 2
    assert values["severity", "counted", "seal"] == 3
    assert values["dropped_total", "malformed", "sensors/counted/P"] == 1
    assert all(
        values["stage_seconds_count", s] for s in ("intake", "inference", "commit", "publish")
    )
    subprocess.run([need("promtool"), "check", "metrics"], input=text.encode(), check=True)
    subprocess.run([need("promtool"), "check", "rules", "--lint-fatal", RULES], check=True)
    assert set(re.findall(r"edge_monitor_\w+", RULES.read_text())) <= {s.name for s in samples}


def test_beyond_loopback_a_token_is_needed(cli, tmp_path):
    config = Daemon(tmp_path, 1883, {"a": "uci-rig"}, "http.host = '0.0.0.0'").config
    assert "set a token_file" in cli("check", "--config", config)[2]
    (tmp_path / "token").write_text("short")
    config = Daemon(tmp_path, 1883, {"a": "uci-rig"}, "http.token_file = 'token'").config
    assert "shorter than 16" in cli("check", "--config", config)[2]


def test_a_taken_port_the_token_a_lost_broker_and_a_lost_daemon(broker, press, page, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    daemon = Daemon(
        tmp_path, broker.port, {"a": press / "press.bundle"}, "http.token_file = 'token'"
    )
    with (
        socket.create_server(("127.0.0.1", daemon.http)) as squatter,
        daemon,
        Client(broker.port) as client,
    ):
        client.await_problem("cannot serve HTTP")
        squatter.close()
        until(lambda: not client.status["problems"])
        assert fetch(f"{daemon.url}/metrics", Authorization="Bearer guess")[0] == 401
        assert fetch(f"{daemon.url}/healthz", Authorization=f"Bearer {TOKEN}")[0] == 200
        page.goto(daemon.url)
        for token, outcome in (
            ("guess", "That is not the token."),
            (TOKEN, "Waiting for verdicts"),
        ):
            page.get_by_label("Access token").fill(token)
            page.get_by_role("button").click()
            expect(page.get_by_text(outcome)).to_be_visible()

        broker.kill()
        expect(page.get_by_text("no connection to the broker")).to_be_visible()
        assert fetch(f"{daemon.url}/healthz", Authorization=f"Bearer {TOKEN}")[0] == 503
        daemon.kill()
        expect(page.get_by_text("No connection to the daemon")).to_be_visible()
        daemon.start()
        expect(page.get_by_text("No connection to the daemon")).to_be_hidden()

        # The session has outlasted the restart. Once it is ended, a copy of its cookie is useless.
        (cookie,) = page.context.cookies()
        copied = f"{cookie['name']}={cookie['value']}"
        assert fetch(daemon.url, Cookie=copied)[0] == 200
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Access token")).to_be_visible()
        assert fetch(daemon.url, Cookie=copied)[0] == 401
    assert not daemon.said(TOKEN)
