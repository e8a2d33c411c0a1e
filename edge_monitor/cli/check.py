"""Validate the configuration and its models, and show what each asset must send."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from edge_monitor.cli import arguments
from edge_monitor.config.credentials import check_access
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import MARK
from edge_monitor.config.settings import Asset, Config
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
    config = load_config(options.config)
    check_access(config)
    bundles = _read_bundles(config)
    has_network = any(bundle.manifest.kind == "classifier" for bundle in bundles.values())
    if config.device == "cuda" and has_network:
        from edge_monitor.inference.torchscript import choose_device  # This imports torch.

        choose_device(config.device)
    print(f"{options.config} is valid: daemon {config.name}, broker {config.broker}", flush=True)
    if options.live:
        from edge_monitor.setup.listen import check_live

        check_live(config, bundles, options.seconds)
        return
    for asset, settings in config.assets.items():
        print()
        for line in _describe(asset, settings, bundles[asset]):
            print(line)


def _read_bundles(config: Config) -> dict[str, "Bundle"]:
    """Each asset's bundle, checked against its settings. A shared file is read once."""
    from edge_monitor.config.bundle import bundle_of

    by_path: dict[str, Bundle] = {}
    bundles = {}
    for asset, settings in config.assets.items():
        path = settings.model or settings.machine
        if path not in by_path:
            by_path[path] = bundle_of(settings)
        bundles[asset] = by_path[path]
        settings.check_against(bundles[asset].manifest.machine)
    return bundles


def _describe(asset: str, settings: Asset, bundle: "Bundle") -> Iterator[str]:
    """Says what the asset's model is, and what it must be sent."""
    manifest = bundle.manifest
    window = settings.windowing(manifest.machine)
    is_trained = manifest.kind != "untrained"

    def sent_as(sensor: str) -> str:
        return topics.sensor(asset, sensor) if settings.is_plain else sensor

    if is_trained:
        origin = "simulation" if manifest.simulated else "recordings"
        yield f"{asset}: {bundle.name} ({manifest.architecture}, trained on {origin})"
    else:
        yield f"{asset}: {bundle.name} (only recorded)"
    if not settings.is_plain:
        yield f"  {settings.format} on {', '.join(settings.filters(asset))}"
    if window.hop:
        yield f"  windows of {window.seconds:g} s, one every {window.hop:g} s"
    else:
        about = "about " if bundle.cycles_vary else ""
        marks = "required" if bundle.needs_marks else "optional"
        yield f"  cycles of {about}{window.seconds:g} s; {marks} marks: {sent_as(MARK)}"

    sensors_by_rates = defaultdict(list)
    for each in manifest.inputs:
        native_hz = manifest.machine.sensors[each.sensor].hz
        least_hz = each.points / window.seconds
        sensors_by_rates[native_hz, least_hz].append(each.sensor)
    for (native_hz, least_hz), sensors in sorted(sensors_by_rates.items(), reverse=True):
        rate = f"{native_hz:g} Hz"
        if is_trained and least_hz != native_hz:
            rate += f" (at least {least_hz:g})"
        any_of_them = "{" + ",".join(sensors) + "}"
        yield f"  {rate}: {sent_as(any_of_them)}"
