"""Puts samples that have times of their own onto evenly spaced points."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.recordings.signals import Series

SLOTS_AT_ONCE = 1_000_000  # This bounds the memory that the intermediate arrays take.
MAX_DISTANCE = 0.75  # A sample fills a slot that is within this share of a step.
MIN_PRESENT = 0.75  # An averaged point needs this share of its samples.
NO_SAMPLE = -1


def resample(series: Series, starts: Doubles, offsets: Doubles, hz: float, hold: float) -> Floats:
    """The value at each offset from each start, as (start, offset), and NaN where there is none.

    A series that is faster than `hz` is averaged. With `hold`, a value stands for that long.
    """
    rows = np.full((len(starts), len(offsets)), np.nan, np.float32)
    if not len(series.times):
        return rows
    slots_per_point = 1 if hold else max(1, round(1 / hz / series.step))
    step = 1 / hz / slots_per_point
    slot_offsets = offsets[:, None] + step * np.arange(slots_per_point)
    rows_at_once = SLOTS_AT_ONCE // slot_offsets.size + 1
    for first in range(0, len(starts), rows_at_once):
        chosen = slice(first, first + rows_at_once)
        slots = starts[chosen, None, None] + slot_offsets
        nearest = _nearest(series.times, slots, step, hold)
        values = np.where(nearest == NO_SAMPLE, np.nan, series.values[nearest])
        present = np.count_nonzero(~np.isnan(values), axis=2)
        divisor = np.where(present >= MIN_PRESENT * slots_per_point, present, np.nan)
        rows[chosen] = np.nansum(values, axis=2) / divisor
    return rows


def _nearest(times: Doubles, slots: Doubles, step: float, hold: float) -> Integers:
    """The index of the sample that fills each slot."""
    before = np.searchsorted(times, slots + step / 2) - 1
    before_fits = (before >= 0) & (slots - times[before] <= max(MAX_DISTANCE * step, hold))
    after = np.minimum(before + 1, len(times) - 1)
    after_fits = np.abs(times[after] - slots) < MAX_DISTANCE * step
    return np.where(before_fits, before, np.where(after_fits, after, NO_SAMPLE))
