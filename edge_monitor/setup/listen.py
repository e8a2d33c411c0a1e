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
from edge_monitor.mqtt.link import ClientOptions, Incoming
from edge_monitor.payloads.router import Router
from edge_monitor.protocol import topics
from edge_monitor.setup.asset import AssetSurvey, guess_format

MAX_LISTED = 15


def check_live(config: Config, bundles: dict[str, Bundle], seconds: float) -> None:
    surveys = [
        AssetSurvey(asset, config.assets[asset], bundle) for asset, bundle in bundles.items()
    ]
    strangers = asyncio.run(_listen(config, surveys, seconds))
    changes = 0
    for survey in surveys:
        table, advice = survey.report(seconds)
        print("", table, *(f"  change: {line}" for line in advice), sep="\n")
        changes += len(advice)
    if strangers:
        expected = [topic for survey in surveys for topic in survey.unheard_topics()]
        rows = [["topic that no asset reads", "format", "nearest expected"]]
        for topic in sorted(strangers, key=lambda t: not _nearest(t, expected[:200]))[:MAX_LISTED]:
            rows.append(
                [
                    topic[:100],
                    guess_format(topic, strangers[topic]) or "?",
                    _nearest(topic, expected),
                ]
            )
        more = len(strangers) - MAX_LISTED
        print("", format_columns(rows), *[f"and {more} more"] * (more > 0), sep="\n")
    if changes:
        raise UserError("the traffic does not fit the configuration; see each line marked `change`")


async def _listen(config: Config, surveys: list[AssetSurvey], seconds: float) -> dict[str, bytes]:
    """Returns a payload of each topic that no asset reads."""
    router, strangers = Router[AssetSurvey](), dict[str, bytes]()
    for survey in surveys:
        router.add(survey.source.filters, survey)

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            for survey in (readers := router[message.topic]):
                survey.hear(message.topic, message.payload, time.time())
            if not (readers or message.topic.startswith(topics.ROOT) or len(strangers) >= 200):
                strangers[message.topic] = message.payload

    async with visit(
        config.broker, ClientOptions(f"edge-monitor-cli-{secrets.token_hex(6)}", hear)
    ) as link:
        if await link.subscribe(["#"]) and (refused := await link.subscribe(router.filters)):
            raise UserError(f"the broker refused a subscription to {refused[0]}")
        asked, deadline = set[str](), time.monotonic() + seconds
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            for topic in {topic for survey in surveys for topic in survey.want_births} - asked:
                from edge_monitor.payloads.sparkplug import rebirth_request

                asked.add(topic)
                if refusal := await link.publish(topic, rebirth_request(time.time())):
                    raise UserError(f"the broker refused a publish to {topic}: {refusal}")
    return strangers


def _nearest(topic: str, expected: list[str]) -> str:
    by_case = {name.lower(): name for name in expected}
    return next(
        (by_case[n] for n in difflib.get_close_matches(topic.lower()[:200], by_case, 1)), ""
    )
