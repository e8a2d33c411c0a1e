"""Trains one ordinary model for each mode of a machine, and joins them in a bundle.

The cycles are cut by the daemon's own aligner and shaped by its own code, so a model is trained on
just what it will be given.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from edge_monitor.base.arrays import Arrays, Floats
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import ANOMALY, Bundle, Input, Manifest
from edge_monitor.config.machine import Kind, Machine, Sensor, Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.inference.durations import PACE
from edge_monitor.inference.shaping import Shaped, Shaper, peak_input
from edge_monitor.recordings.diagnose import cut_windows
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import Examples, cut_examples
from edge_monitor.training.false_readings import without_absurd
from edge_monitor.training.modes.cycles import healthiest
from edge_monitor.training.modes.durations import learn_durations, step_tags
from edge_monitor.training.modes.offsets import draw_offsets
from edge_monitor.training.modes.survey import sent_inputs, survey
from edge_monitor.training.plan import Plan
from edge_monitor.training.rooms import with_shared_temperatures
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window

Fit = Callable[[Examples, Plan], Bundle]  # It trains a model of windows that do not vary.


def train_by_mode(examples: Examples, plan: Plan, fit: Fit) -> Bundle:
    machine = plan.machine
    examples = replace(examples, recording=without_absurd(examples.recording))
    inputs = sent_inputs(examples)
    modes, patterns, warnings = survey(examples, machine, plan.architecture == ANOMALY)
    if not patterns:
        examples = whole_examples(examples, machine)
    if not modes:
        return fit(examples, plan)

    sent = {each.sensor for each in inputs}
    sensors = {name: sensor for name, sensor in machine.sensors.items() if name in sent}
    manifest = Manifest(
        machine=structs.replace(machine, sensors=sensors),
        architecture=plan.architecture,
        inputs=inputs,
        simulated=examples.recording.simulated,
        modes=modes,
        training={},
    )
    outline = Bundle(manifest, b"", b"", patterns.as_arrays() if patterns else {})
    shaper = Shaper(outline)
    shaped: list[dict[int, Shaped]] = [{} for _ in modes]
    offsets = draw_offsets(examples.recording)
    rows = examples.cycles()[0]
    for number, cut in windows_of(examples, outline):
        streams = [
            stream._replace(offset=stream.offset + offsets[sent.sensor][rows[number]])
            for sent, stream in zip(inputs, cut.streams, strict=True)
        ]
        window = cut._replace(streams=streams)
        each = shaper.shape(window, shaper.read_tags(window))
        if each and not each.is_blurred:
            shaped[each.mode][number] = each

    learnt = outline.learnt
    bundles = []
    for mode, own in zip(modes, shaped, strict=True):
        try:
            own_examples, own_machine, arrays = _examples_of_mode(examples, manifest, shaper, own)
            bundles.append(fit(own_examples, plan._replace(machine=own_machine)))
        except UserError as error:
            raise UserError(f"{mode.name}: {error}" if mode.name else str(error)) from None
        learnt = learnt | arrays
    bundles = with_shared_temperatures(bundles)
    for number, bundle in enumerate(bundles):  # The dashboard reads only the bundle as a whole.
        learnt = learnt | {f"band{number}/{name}": x for name, x in bundle.part("band").items()}
    if not patterns:
        learnt = learnt | _template_of(bundles[0], inputs)
    records = [each.manifest.training for each in bundles]
    training = records[0] | {
        "cycles": sum(record["cycles"] for record in records),
        "seconds": sum(record["seconds"] for record in records),
        "warnings": warnings,
    }
    del training["windows_by_state"]  # Each mode's own record has them.
    return Bundle(structs.replace(manifest, training=training), b"", b"", learnt, bundles)


def _template_of(own: Bundle, inputs: list[Input]) -> Arrays:
    """Fixed cycles of one mode are found by that mode's template, whose inputs lack the tags."""
    template = own.part("template")
    if template:
        names = [each.sensor for each in inputs]
        numbers = np.array([names.index(each.sensor) for each in own.manifest.inputs])
        template["sensors"] = numbers[template["sensors"]]
    return {f"template/{name}": array for name, array in template.items()}


def whole_examples(examples: Examples, machine: Machine) -> Examples:
    """A model of fixed cycles can take none that is cut short."""
    return examples if machine.window.hop else examples.within(examples.recording.whole())


def windows_of(examples: Examples, bundle: Bundle) -> Iterator[tuple[int, Window]]:
    """Each example's number and its window. A cycle that varies is cut as the daemon cuts it."""
    if not bundle.part("guides"):
        span = Span(0, examples.seconds)
        for chosen in examples.batches():
            windows = examples.windows(bundle.manifest.inputs, chosen)
            for number, streams in zip(chosen.tolist(), windows, strict=True):
                yield number, Window(span, 0, [Stream(samples) for samples in streams])
        return
    rows = examples.cycles()[0]
    times = examples.recording.times(None, 0.0, 0.0)[rows]
    last = -1
    for window in cut_windows(examples.recording.take(rows), bundle, Asset(), times, marks=True):
        span = window.span
        number = int(np.searchsorted(times, (span.start + span.end) / 2)) - 1
        if span.kind != "unclaimed" and number > last:
            last = number
            yield number, window


def _examples_of_mode(
    examples: Examples, manifest: Manifest, shaper: Shaper, shaped: dict[int, Shaped]
) -> tuple[Examples, Machine, Arrays]:
    """Also returns the machine that the mode's model knows, and what is learnt of its timing."""
    if not shaped:
        raise UserError("none of its windows could be cut; record for longer")
    examples = examples.take(np.array([*shaped]))
    recording = examples.recording
    first = next(iter(shaped.values()))
    sensors = {
        name: each for name, each in manifest.machine.sensors.items() if name in first.streams
    }
    if not shaper.patterns:
        streams = {name: recording.streams[name] for name in sensors}
        examples = replace(examples, recording=replace(recording, streams=streams))
        return examples, structs.replace(manifest.machine, sensors=sensors), {}

    guides = shaper.patterns.guides
    pattern = shaper.patterns.known[first.mode]
    guiding = [manifest.inputs[sensor].sensor for sensor in guides.sensors]
    phases = [each.phases for each in shaped.values() if each.phases]
    is_variant = np.array([each.is_variant for each in shaped.values()])
    healthy = healthiest(examples.labels + is_variant[:, None])
    guiding_sensors = {name: sensors[name] for name in guiding}
    durations = learn_durations(guides, pattern, guiding_sensors, phases, healthy)
    streams = {}
    for name in sensors:
        points = max(1, round(pattern.seconds * recording.hz(name)))
        streams[name] = np.array(
            [_with_points(each.streams[name], points) for each in shaped.values()]
        )
    timings = [durations.as_inputs(durations.completed(p.durations, p.are_timed)) for p in phases]
    for name in timings[0]:
        streams[name] = np.array([[each[name]] for each in timings], np.float32)
        kind: Kind = "pace" if name == PACE else "duration"
        sensors[name] = Sensor(1 / pattern.seconds, "s", kind=kind)
    for guide in step_tags(guides, pattern, guiding_sensors):
        sensors[guiding[guide]] = structs.replace(sensors[guiding[guide]], kind="step")
    # A network pools over time, and would hardly notice how high a short peak goes.
    for name in guiding if manifest.kind == "classifier" else []:
        if not sensors[name].kind:
            peaks = [[each.peaks[name]] for each in shaped.values()]
            streams[peak_input(name)] = np.nan_to_num(
                np.array(peaks, np.float32), nan=np.nanmedian(peaks)
            )
            sensors[peak_input(name)] = Sensor(1 / pattern.seconds, sensors[name].unit, kind="peak")
    machine = structs.replace(manifest.machine, window=Windowing(pattern.seconds), sensors=sensors)
    # The runs are those of the whole recording, so that folds hold back the same cycles together.
    common = Recording(
        pattern.seconds, streams, examples.labels, recording.simulated, stretch=examples.runs()
    )
    arrays = {f"durations{first.mode}/{name}": x for name, x in durations._asdict().items()}
    return cut_examples(common, machine), machine, arrays


def _with_points(stream: Stream, points: int) -> Floats:
    """The aligner measures each cycle's rate, and may find a sample more or less."""
    samples = stream.samples()
    return samples[np.arange(points) * len(samples) // points]
