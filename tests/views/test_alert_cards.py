"""What the dashboard shows of an alert, and what a person does about it, in a real browser."""

from types import SimpleNamespace

import pytest
from lab.parts import PATIENCE, Client, Daemon, Mosquitto, need
from msgspec import structs
from playwright.sync_api import expect, sync_playwright
from support.press import SECONDS, START, cycles, traffic, unfamiliar
from support.verdicts import RIG

from edge_monitor.alerts.asset import Alerts
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import format_time
from edge_monitor.views.web.pages import _templates

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def plant(press, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    assets = dict.fromkeys(["repaired", "worsening"], press / "press.bundle")
    with (
        Mosquitto(folder) as broker,
        Client(broker.port) as client,
        Daemon(folder, broker.port, assets) as daemon,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=need("chromium")).new_page()
        client.await_status("online")
        yield SimpleNamespace(client=client, url=daemon.url, page=page)


def open_dialog(page, card, button):
    card.get_by_role("button", name=button).click()
    page.get_by_label("Your name").fill("Kim")
    page.locator("input[name=reason]").fill("looked at it")
    return page.get_by_role("dialog").get_by_role("button", name=button)


def test_an_alert_that_cannot_be_confirmed_says_so_and_is_closed(plant):
    page = plant.page
    plant.client.send("repaired", cycles(2, 2) + traffic(unfamiliar(9), START + 2 * SECONDS))
    page.goto(f"{plant.url}/assets/repaired")
    card = page.locator(".card", has_text="seal: blown")
    expect(card).to_contain_text("cannot be confirmed")
    open_dialog(page, card, "Close").click()
    expect(card).to_have_count(0)
    closed = plant.client.expect("repaired/alerts/seal", 3)[-1]
    assert (closed["event"], closed["by"], closed["reason"]) == ("cleared", "Kim", "looked at it")


def test_a_worsened_alert_keeps_its_acknowledgement_and_declines_a_stale_shelf(plant):
    page = plant.page
    plant.client.send("worsening", cycles(1, 1))
    page.goto(f"{plant.url}/assets/worsening")
    card = page.locator(".card", has_text="seal")
    open_dialog(page, card, "Acknowledge").click()
    expect(card).to_contain_text("by Kim: looked at it")

    shelve = open_dialog(page, card, "Shelve")
    plant.client.send("worsening", cycles(2, 2, after=2))
    expect(card).to_contain_text("seal: blown")
    shelve.click()
    expect(page.get_by_role("dialog")).to_contain_text("it has changed since")
    expect(card).to_contain_text("Acknowledged before it changed")
    expect(card).to_contain_text("by Kim: looked at it")
    times = [each.get_attribute("datetime") for each in card.locator("time").all()]
    assert times[:2] == [format_time(START + 4 * SECONDS), format_time(START + 2 * SECONDS)]


def test_evidence_is_not_offered_for_silence_whatever_the_message_says():
    (silent,) = Alerts("a", RIG, Asset("")).on_silence(format_time(0))
    card = _templates.get_template("parts.html").module.card
    assert "Evidence" not in card(structs.replace(silent, message="in other words"))
    assert "Evidence" in card(structs.replace(silent, cause="sensor"))
