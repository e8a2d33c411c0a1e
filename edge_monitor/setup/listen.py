"""Listens to the broker for a moment, and reports on each asset and on what no asset reads."""

import asyncio
import difflib
import secrets
import time
from collections.abc import Sequence

from edge_monitor.base.columns import format_columns
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Config
from edge_monitor.mqtt.connection import visit
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link
from edge_monitor.payloads.decoders import guess_format
from edge_monitor.payloads.router import Router
from edge_monitor.protocol import topics
from edge_monitor.setup.asset import AssetCheck

MAX_STRANGERS = 200  # So many topics that no asset reads are kept.
MAX_LISTED = 15


def check_live(config: Config, bundles: dict[str, Bundle], seconds: float) -> None:
    checks = [AssetCheck(asset, config.assets[asset], bundle) for asset, bundle in bundles.items()]
    strangers = asyncio.run(_listen(config, checks, seconds))
    changes = 0
    for check in checks:
        table, advice = check.report(seconds)
        print("", table, *(f"  change: {line}" for line in advice), sep="\n")
        changes += len(advice)
    if strangers:
        expected = [topic for check in checks for topic in check.unheard_topics()]
        _print_strangers(strangers, expected)
    if changes:
        raise UserError("the traffic does not fit the configuration; see each line marked `change`")


def _print_strangers(strangers: dict[str, bytes], expected: list[str]) -> None:
    """Those that are like an expected topic come first, as they are probably mistyped."""
    in_order = sorted(strangers, key=lambda topic: not _nearest(topic, expected[:MAX_STRANGERS]))
    rows = [["topic that no asset reads", "format", "nearest expected"]]
    for topic in in_order[:MAX_LISTED]:
        format = guess_format(topic, strangers[topic]) or "?"
        rows.append([topic[:100], format, _nearest(topic, expected)])
    print("", format_columns(rows), sep="\n")
    if len(strangers) > MAX_LISTED:
        print(f"and {len(strangers) - MAX_LISTED} more")


async def _listen(config: Config, checks: list[AssetCheck], seconds: float) -> dict[str, bytes]:
    """Returns a payload of each topic that no asset reads."""
    strangers: dict[str, bytes] = {}
    router = Router[AssetCheck]()
    for check in checks:
        router.add(check.source.filters, check)

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            readers = router[message.topic]
            for check in readers:
                check.hear(message.topic, message.payload, time.time())
            is_stranger = not readers and not message.topic.startswith(topics.ROOT)
            if is_stranger and len(strangers) < MAX_STRANGERS:
                strangers[message.topic] = message.payload

    client = ClientOptions(f"edge-monitor-cli-{secrets.token_hex(6)}", hear)
    async with visit(config.broker, client) as link:
        # A broker that refuses to show everything may still show the assets' own topics.
        if await link.subscribe(["#"]) and (refused := await link.subscribe(router.filters)):
            raise UserError(f"the broker refused a subscription to {refused[0]}")
        asked: set[str] = set()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            wanted = {topic for check in checks for topic in check.want_births}
            for topic in wanted - asked:
                await _ask_for_birth(link, topic)
            asked |= wanted
    return strangers


async def _ask_for_birth(link: Link, topic: str) -> None:
    from edge_monitor.payloads.sparkplug import rebirth_request  # Protobuf is slow to import.

    if refusal := await link.publish(topic, rebirth_request(time.time())):
        raise UserError(f"the broker refused a publish to {topic}: {refusal}")


def _nearest(topic: str, expected: list[str]) -> str:
    by_lower_case = {name.lower(): name for name in expected}
    matches = difflib.get_close_matches(topic.lower()[:200], by_lower_case, 1)
    return by_lower_case[matches[0]] if matches else ""
