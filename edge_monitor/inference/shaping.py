"""From a window as it was cut to what its mode's model takes, in training as in service."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.config.bundle import Bundle
from edge_monitor.phases.common_shape import PhaseFinder, Phases
from edge_monitor.phases.edges import HALF_WIDTH
from edge_monitor.phases.frames import Signal, holes_of
from edge_monitor.phases.pattern import load_patterns
from edge_monitor.phases.pauses import with_pauses
from edge_monitor.windows.cutter import MARGIN as SKEW_MARGIN
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.window import Window

THIN = 0.75  # The samples have thinned out once this share of the rest is missing.
# A hole blurs an edge if it lasts so many frames, and so many times as long as is usual.
BLURRING_FRAMES = 2
BLURRING_HOLE = 4

Tags = dict[str, float]  # Each mode tag has this value.


class Shaped(NamedTuple):
    mode: int
    streams: dict[str, Stream]  # The keys are sensors. No mode tag is among them.
    phases: Phases | None  # Only a cycle has phases, which are those of its mode's own pattern.
    is_variant: bool = False  # Its edges are other ones, so its phases are only estimates.
    peaks: Mapping[str, float] = {}  # Each sensor went this high. It is NaN for a dead one.
    is_blurred: bool = False  # A hole in the samples hides an edge.


class Shaper:
    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        self._modes = manifest.modes
        self._sensors = [each.sensor for each in manifest.inputs]
        self.tags = {name: self._sensors.index(name) for name in self._modes[0].tags}
        self._has_cycles = not manifest.machine.window.hop
        self.patterns = load_patterns(bundle)
        if self.patterns:
            self._finder = PhaseFinder(self.patterns.guides, self.patterns.known)

    def read_tags(self, window: Window) -> Tags:
        """It lacks the tags that have no sample. One that changes in a sliding window is NaN."""
        tags = {}
        for name, sensor in self.tags.items():
            value = tag_value(window.streams[sensor].samples(), may_change=self._has_cycles)
            if value is not None:
                tags[name] = value
        return tags

    def shape(self, window: Window, tags: Tags) -> Shaped | None:
        """None if the tags show no mode of training. Where they are absent, the signals decide."""
        modes = [n for n, mode in enumerate(self._modes) if tags.items() <= mode.tags.items()]
        if self.patterns:
            window = _with_rates(window)
            if self.patterns.habits.falls_silent and window.span.kind != "unclaimed":
                window = _until_thinned_out(window)
        streams = dict(zip(self._sensors, window.streams, strict=True))
        for name in self.tags:
            del streams[name]
        if not self.patterns:
            return Shaped(modes[0], streams, None) if len(modes) == 1 else None
        if not modes:
            return None
        phases = self._find_phases(window, modes)
        # Only where the timing is always the same can a late sensor be told from a late machine.
        margin = SKEW_MARGIN if self.patterns.habits.is_regular else 0.0
        shapes = {name: _common_shape(stream, phases, margin) for name, stream in streams.items()}
        mode = self.patterns.known[phases.pattern].mode
        peaks = {name: _peak(each.samples()) for name, each in streams.items()}
        own_phases = phases.in_terms_of(mode, self.patterns.known[mode])
        return Shaped(
            mode,
            shapes,
            own_phases,
            phases.pattern != mode,
            peaks,
            self._is_blurred(window, phases),
        )

    def stands_between_cycles(self, window: Window) -> bool:
        """Whether the machine waits throughout, as it did between the cycles of training."""
        if not self.patterns or not self.patterns.habits.waits_between:
            return False
        seconds = window.span.end - window.span.start
        return self._finder.is_at_home(self._guides(_with_rates(window)), seconds)

    def _is_blurred(self, window: Window, phases: Phases) -> bool:
        """Only holes in all the guides count, since one that has samples still shows the edge."""
        assert self.patterns
        frame = self.patterns.guides.frame
        least = max(BLURRING_FRAMES * frame, BLURRING_HOLE * self.patterns.habits.usual_hole)
        edges = with_pauses(phases.actual[1:-1], phases.pauses)[:, None]
        is_hidden = np.ones(len(edges), bool)
        for signal in self._guides(window):
            holes = holes_of(signal)
            starts, ends = holes[holes[:, 1] - holes[:, 0] > least].T
            is_hidden &= (
                (edges > starts - HALF_WIDTH * frame) & (edges < ends + HALF_WIDTH * frame)
            ).any(1)
            if not is_hidden.any():
                return False
        return True

    def _find_phases(self, window: Window, modes: list[int]) -> Phases:
        assert self.patterns
        seconds = window.span.end - window.span.start
        if window.span.kind != "unclaimed":
            return self._finder.find(self._guides(window), seconds, modes)
        # It has no phases, and is only to be looked at for rest and for dead sensors.
        knots = self.patterns.known[modes[0]].knots
        return Phases(modes[0], knots, knots * seconds / knots[-1])

    def _guides(self, window: Window) -> list[Signal]:
        assert self.patterns
        return [_signal(window.streams[sensor]) for sensor in self.patterns.guides.sensors]


def peak_input(sensor: str) -> str:
    return f"cycle.peak.{sensor}"


def tag_value(samples: Floats, may_change: bool) -> float | None:
    """The commonest value, since the tag of a cycle may well change near its start or its end."""
    values, counts = np.unique(samples[np.isfinite(samples)], return_counts=True)
    if len(values) > 1 and not may_change:
        return np.nan
    return float(str(values[counts.argmax()])) if len(values) else None


def _peak(samples: Floats) -> float:
    highest = float(np.fmax.reduce(samples))
    return highest if highest > np.fmin.reduce(samples) else np.nan


def _signal(stream: Stream) -> Signal:
    """The margin before the cycle is part of it, as far as it has samples."""
    margin = stream.padded[: stream.margin]
    absent = np.flatnonzero(np.isfinite(margin)).min(initial=stream.margin)
    values = stream.padded[absent : len(stream.padded) - stream.margin]
    return Signal(values, stream.hz, stream.offset - (stream.margin - absent) / stream.hz)


def _with_rates(window: Window) -> Window:
    """A stream that does not state its rate fills the span evenly."""
    seconds = window.span.end - window.span.start
    streams = [
        each._replace(hz=each.hz or len(each.samples()) / seconds) for each in window.streams
    ]
    return window._replace(streams=streams)


def _until_thinned_out(window: Window) -> Window:
    """A source that falls silent may send a last few samples after the cycle. They are left out."""
    seconds = 0.0
    for stream in window.streams:
        is_missing = np.isnan(stream.samples()[::-1])
        is_thin = is_missing.cumsum() > THIN * np.arange(1, len(is_missing) + 1)
        thin = np.flatnonzero(is_thin & is_missing).max(initial=-1) + 1
        seconds = max(seconds, (len(is_missing) - thin) / stream.hz)
    if not seconds:
        return window
    streams = []
    for stream in window.streams:
        points = min(max(1, round(seconds * stream.hz)) + 2 * stream.margin, len(stream.padded))
        streams.append(stream._replace(padded=stream.padded[:points]))
    return window._replace(
        span=window.span._replace(end=window.span.start + seconds), streams=streams
    )


def _common_shape(stream: Stream, phases: Phases, margin: float) -> Stream:
    points = max(1, round(phases.usual[-1] * stream.hz))
    extra = round(margin * points)
    shape, repeats = phases.common_shape(_signal(stream), points, extra)
    return Stream(shape, extra, stream.overlapping, stretched=repeats / points)
