"""Averages the frames of many cycles into the places of a pattern."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.phases.frames import SLOPE_FRAMES
from edge_monitor.phases.matching import Matcher
from edge_monitor.phases.pattern import Places
from edge_monitor.training.modes.edges import quantile_of_present
from edge_monitor.training.modes.guides import SWING_QUANTILES
from edge_monitor.training.modes.pauses import pausing_anywhere

DRAFT_QUANTILES = [0.05, 0.15, 0.25, 0.35, 0.45, 0.5, 0.55]  # Cycles of these lengths are tried,
TRIALS = 20  # each against so many others.
# These four are in swings of a guide.
UNKNOWN_SPREAD = 0.5
DRAFT_SPREAD = 0.1
LEAST_LEVEL_SPREAD = 0.05
LEAST_SLOPE_SPREAD = 0.02
DRAFT_PENALTY = 0.15
ROUNDS = 3
SPREAD_QUANTILE = 0.85  # In a normal distribution, that share lies within this many spreads:
SPREADS_AT_QUANTILE = 1.44


def centred(levels: Floats) -> Floats:
    """A draft cannot know how the levels differ between cycles, so that is taken out at first."""
    low, high = (quantile_of_present(levels, share) for share in SWING_QUANTILES)
    centred: Floats = levels - (low + high) / 2
    return centred


def first_draft(features: list[Floats]) -> Places:
    """A draft may be paused anywhere, so one without a pause fits best."""
    holes = np.array([np.isnan(each[SLOPE_FRAMES:]).mean() for each in features])
    by_length = sorted(np.flatnonzero(holes <= np.median(holes)), key=lambda n: len(features[n]))
    drafts = []
    for share in DRAFT_QUANTILES:
        means = _filled(features[by_length[int(share * len(by_length))]]).T.copy()
        penalties = np.full(means.shape[1], DRAFT_PENALTY, np.float32)
        never = np.full_like(penalties, np.inf)
        drafts.append(Places(means, np.full_like(means, DRAFT_SPREAD), penalties, never))
    trials = features[:: len(features) // TRIALS + 1]

    def cost(draft: Places) -> float:
        matcher = Matcher([pausing_anywhere(draft)])
        return float(np.log1p([matcher.match(each).cost for each in trials]).mean())

    return min(drafts, key=cost)


def averaged(places: Places, features: list[Floats]) -> Places:
    for _ in range(ROUNDS):
        paths = paths_through(places, features)
        matched = [own[path.round().astype(int)] for own, path in zip(features, paths, strict=True)]
        places = places_of(np.array(matched), places.penalties)
    return places


def paths_through(places: Places, features: list[Floats]) -> list[Doubles]:
    matcher = Matcher([places])
    return [matcher.match(each).frames for each in features]


def places_of(matched: Floats, penalties: Floats) -> Places:
    """From (cycle, place, feature). Medians are used, since some of the cycles are faulty."""
    means = _filled(quantile_of_present(matched, 0.5))
    deviations = np.nan_to_num(quantile_of_present(np.abs(matched - means), SPREAD_QUANTILE))
    # Training has no slope for a cycle's first frames, and the daemon has.
    deviations[np.isnan(matched).mean(0) > 0.5] = UNKNOWN_SPREAD
    least = np.repeat([LEAST_LEVEL_SPREAD, LEAST_SLOPE_SPREAD], means.shape[1] // 2)
    spreads = np.hypot(deviations / SPREADS_AT_QUANTILE, least)
    means, spreads = (each.T.astype(np.float32, order="C") for each in (means, spreads))
    return Places(means, spreads, penalties, np.full_like(penalties, np.inf))


def _filled(features: Floats) -> Floats:
    """A feature that is missing at a place is read off its neighbours."""
    filled = np.zeros(features.shape, np.float32)
    places = np.arange(len(features))
    for column, values in zip(filled.T, features.T, strict=True):
        if (present := np.isfinite(values)).any():
            column[:] = np.interp(places, places[present], values[present])
    return filled
