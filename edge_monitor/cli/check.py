"""Validate the configuration and its models, and show what each asset must send."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from functools import cache

from edge_monitor import topics
from edge_monitor.cli import arguments
from edge_monitor.config import load_config
from edge_monitor.machine import MARK
from edge_monitor.mqtt.access import check_access


def configure(parser: ArgumentParser) -> None:
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    from edge_monitor.bundle import read_bundle

    config = load_config(options.config)
    check_access(config.broker)
    if config.device == "cuda":
        from edge_monitor.inference.torchscript import choose_device

        choose_device(config.device)
    read = cache(read_bundle)
    lines = [f"{options.config} is valid: daemon {config.name}, broker {config.broker}"]
    for asset, settings in config.assets.items():
        bundle = read(settings.model)
        machine = bundle.manifest.machine
        window = settings.windowing(machine)
        origin = "simulation" if bundle.manifest.simulated else "recordings"
        lines += [
            "",
            f"{asset}: {bundle.name} ({bundle.manifest.architecture}, trained on {origin})",
        ]
        if window.hop:
            lines.append(f"  windows of {window.seconds:g} s, one every {window.hop:g} s")
        else:
            marks = "optional" if bundle.part("template") else "required"
            lines.append(
                f"  cycles of {window.seconds:g} s; {marks} marks: {topics.sensor(asset, MARK)}"
            )
        sensors = defaultdict(list)
        for each in bundle.manifest.inputs:
            sensors[machine.sensors[each.sensor].hz, each.points / window.seconds].append(
                each.sensor
            )
        for (native, least), names in sorted(sensors.items(), reverse=True):
            rate = f"{native:g} Hz" + (f" (at least {least:g})" if least != native else "")
            lines.append(f"  {rate}: {topics.sensor(asset, '{' + ','.join(names) + '}')}")
    print("\n".join(lines))
