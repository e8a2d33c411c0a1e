"""Says what training has found, for people to check against what they know of the machine."""

from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.conditions import Conditions
from edge_monitor.inference.durations import PACE
from edge_monitor.phases.pattern import load_patterns


def describe_findings(bundle: Bundle) -> list[str]:
    return _modes(bundle) + _conditions(bundle)


def _modes(bundle: Bundle) -> list[str]:
    patterns = load_patterns(bundle)
    counted = "slices of the recording" if bundle.manifest.machine.window.hop else "cycles"
    lines = []
    for number, (mode, own) in enumerate(zip(bundle.manifest.modes, bundle.by_mode, strict=True)):
        words = f"learnt from {own.manifest.training['cycles']} {counted}"
        if patterns:
            pattern = patterns.known[number]
            words += f", whose work usually takes {pattern.seconds:.3g} s"
            if len(pattern.waits) > 1:
                words += f" in {len(pattern.waits)} phases"
        lines.append(f"{mode.name or bundle.manifest.machine.name}: {words}")
    return lines


def _conditions(bundle: Bundle) -> list[str]:
    names = {
        own.manifest.inputs[sensor].sensor: None
        for own in bundle.by_mode or [bundle]
        for sensor in Conditions.of(own.part("profile")).sensors
    }
    names.pop(PACE, None)
    return [f"Conditions that explain the other sensors: {', '.join(names)}"] if names else []
