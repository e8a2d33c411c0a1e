"""Validate the configuration and its models, and show what each asset must send."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from edge_monitor.cli import arguments
from edge_monitor.config.credentials import check_access
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import MARK
from edge_monitor.config.settings import Asset
from edge_monitor.protocol import topics

if TYPE_CHECKING:
    from edge_monitor.config.bundle import Bundle


def configure(parser: ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument(
        "--live", action="store_true", help="also compare the broker's traffic with the models"
    )
    parser.add_argument(
        "--seconds",
        type=arguments.number(0.5, 3600),
        default=5,
        metavar="N",
        help="to listen for (default: 5)",
    )


def run(options: Namespace) -> None:
    from edge_monitor.config.bundle import bundle_of

    config = load_config(options.config)
    check_access(config)
    if config.device == "cuda":
        from edge_monitor.inference.torchscript import choose_device

        choose_device(config.device)
    by_path = {settings.model or settings.machine: settings for settings in config.assets.values()}
    read = {path: bundle_of(settings) for path, settings in by_path.items()}
    bundles = {asset: read[s.model or s.machine] for asset, s in config.assets.items()}
    for asset, settings in config.assets.items():
        settings.check_against(bundles[asset].manifest.machine)
    print(f"{options.config} is valid: daemon {config.name}, broker {config.broker}", flush=True)
    if options.live:
        from edge_monitor.setup.listen import check_live

        check_live(config, bundles, options.seconds)
        return
    for asset, settings in config.assets.items():
        print("", *_needs(asset, settings, bundles[asset]), sep="\n")


def _needs(asset: str, settings: Asset, bundle: "Bundle") -> Iterator[str]:
    manifest, window = bundle.manifest, settings.windowing(bundle.manifest.machine)
    origin = "simulation" if manifest.simulated else "recordings"
    kind = (
        f"{manifest.architecture}, trained on {origin}"
        if manifest.kind != "untrained"
        else "only recorded"
    )
    yield f"{asset}: {bundle.name} ({kind})"
    topic = partial(topics.sensor, asset) if settings.is_plain else str
    if not settings.is_plain:
        yield f"  {settings.format} on {', '.join(settings.filters(asset))}"
    if window.hop:
        yield f"  windows of {window.seconds:g} s, one every {window.hop:g} s"
    else:
        marks = "optional" if bundle.part("template") else "required"
        yield f"  cycles of {window.seconds:g} s; {marks} marks: {topic(MARK)}"
    sensors = defaultdict(list)
    for each in manifest.inputs:
        sensors[manifest.machine.sensors[each.sensor].hz, each.points / window.seconds].append(
            each.sensor
        )
    for (native, least), names in sorted(sensors.items(), reverse=True):
        rate = f"{native:g} Hz" + (
            f" (at least {least:g})" if least != native and manifest.kind != "untrained" else ""
        )
        yield f"  {rate}: {topic('{' + ','.join(names) + '}')}"
