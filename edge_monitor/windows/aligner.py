"""Turns one asset's sensor messages into windows, and keeps old data apart from live data.

How it works. A message goes to the live timeline if it fits there, and a `Cutter` makes windows of
it. Messages that do not fit are held as `Strays`. If they agree on a later time, the live timeline
jumps there. If they agree on an earlier time, an `Earlier` timeline opens beside the live one, and
its windows wait until one of these tells what it is:

| What happens | The earlier timeline is |
|---|---|
| The live one goes on. | Backlog |
| It runs up to where the live one has just resumed. | Backlog, and the two are joined |
| It passes the live one, with other values for the same times. | A reset clock |
| A replay has announced itself. | A reset clock |
| The live one stays silent. | Decided by `daemon/arrival.py`, from how fast its samples come |

The windows of backlog are marked as such. After a reset, the earlier timeline is the live one.

What always holds:
- Nothing on the earlier timeline closes a live window early or overwrites its samples.
- The live windows of one timeline number are in the order of time.
- Backlog gives no window for a time that has had one, as far as `Finished` remembers.
- No clock is read, so the same calls always give the same windows. A restart rests on that.
"""

import math
from collections.abc import Callable
from itertools import chain, repeat

import numpy as np
from msgspec.structs import replace

from edge_monitor.base.arrays import SAMPLE_BYTES
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.windows.cutter import Cutter
from edge_monitor.windows.earlier import Earlier, OldMarks
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.state import NEVER, AlignerState
from edge_monitor.windows.strays import Jump, Stray, Strays
from edge_monitor.windows.timeline import REACH, SPARE_SECONDS, Timeline
from edge_monitor.windows.varying_cutter import make_cutter
from edge_monitor.windows.window import Finished, Window

REMEMBERED = 1 << 15  # So many messages are known when redelivered, more than can be in flight.

TimeByTimeline = dict[Timeline, float]


class Aligner:
    """Sensors are numbered as the model's inputs are.

    Any call may finish windows. They collect in `windows`, until `take_windows` hands them over.
    """

    def __init__(
        self,
        bundle: Bundle,
        settings: Asset,
        count_drop: Callable[[int, str], None] = lambda sensor, reason: None,
        remembered: int = REMEMBERED,
    ) -> None:
        self._layout = layout = Layout.of(bundle, settings, count_drop)
        self.windowing = layout.windowing
        self.sensors = [each.sensor for each in bundle.manifest.inputs]
        self.earlier: Earlier | None = None
        self._live = make_cutter(layout)
        self._strays = Strays(layout)
        self._old_marks = OldMarks(layout.lateness)
        self._finished = Finished(self.windowing.period)
        self.windows = self._finished.windows
        self._lateness = settings.lateness
        self._data_timeout = settings.data_timeout
        # The hashes of the latest messages are kept in a circle. A memoryview is quick to write to.
        self._seen = np.zeros(remembered, np.int64).data
        self._seen_slots = chain.from_iterable(repeat(range(remembered)))
        # These are the live clock's readings when a replay, and when history, was last announced.
        self._replay_at = math.nan
        self._history_at = math.nan

    @property
    def clock(self) -> float:
        return self._live.timeline.clock

    @property
    def is_in_history(self) -> bool:
        """Whether even the newest samples are history, by their gateway's word."""
        return self.clock < self._finished.history_until

    @property
    def longest_block(self) -> float:
        """Seconds that a healthy source may stay silent while it fills a message."""
        return max(cutter.longest_block for cutter in self._cutters())

    @property
    def newest_times(self) -> TimeByTimeline:
        """How far samples have come."""
        return {cutter.timeline: cutter.newest for cutter in self._cutters()}

    def needs_samples_before(self, times: TimeByTimeline) -> bool:
        """Whether a restart would have to add again any sample that had come by those times."""
        if self.earlier and self.earlier.waiting:
            return True
        return any(
            times.get(cutter.timeline, -math.inf) > cutter.oldest_needed
            for cutter in self._cutters()
        )

    def knows(self, sensor: int, t: float, block: bytes) -> bool:
        return bool((np.asarray(self._seen) == hash((sensor, t, block))).any())

    def take_windows(self) -> list[Window]:
        windows = self.windows.copy()
        self.windows.clear()
        return windows

    def add(self, sensor: int, t: float, hz: float, block: bytes) -> None:
        """Take a block of float32 samples that starts at `t`."""
        end = t + len(block) / SAMPLE_BYTES / hz
        live = self._live
        earlier = self.earlier
        if earlier is not None and earlier.is_continued_by(sensor, t, end):
            earlier.add(sensor, t, hz, block, end)
            self._review(earlier)
        elif live.timeline.admit(sensor, t, end) or live.lacks(t, end):
            if earlier is not None or self._old_marks.deferred:
                self._note_live_progress()
            live.add(sensor, t, hz, block, end)
            if live.closed:
                self._collect()
        else:
            self._take_stray(Stray(sensor, t, hz, block, self.clock, self.knows(sensor, t, block)))
            return
        self._seen[next(self._seen_slots)] = hash((sensor, t, block))
        if self._strays.held:
            self._strays.note_progress(self.clock)

    def mark(self, t: float) -> None:
        """Take the mark of a cycle that starts at about `t`."""
        live = self._live
        fills_a_gap = live.lacks(t, t + self._lateness)
        if self.earlier and not fills_a_gap and self.earlier.claims_mark(t):
            self._old_marks.remember(t, self.clock)
        elif t >= self.clock - self._lateness or fills_a_gap:
            live.mark(t)
        elif live.is_in_marked_cycle(t):  # It would abort that cycle, so first see whose it is.
            self._old_marks.defer(t, self.clock)
        else:
            self._old_marks.remember(t, self.clock)
            live.mark(t, behind=True)
        self._collect()

    def interrupt(self) -> None:
        """Messages have been lost, so no value may be held beyond this moment."""
        for cutter in self._cutters():
            cutter.interrupt()

    def expect_replay(self) -> None:
        """A replay begins, and no live source is sending. If the time goes back, follow it."""
        self._settle()
        self._replay_at = self.clock

    def expect_history(self, until: float, sent: float) -> None:
        """A gateway calls the next samples, up to `until`, history. It sent them at `sent`."""
        # Gateways also flag live samples that they merely batch, so these must be old as well.
        self._finished.expect_history(min(until + self._lateness, sent - self._data_timeout))
        if until < self.clock - self._lateness:
            self._history_at = self.clock
            if self.earlier:
                self.earlier.taken_for_backlog = True

    def follow_earlier(self) -> None:
        """The clock was reset: the earlier timeline becomes the live one."""
        earlier = self.earlier
        if not earlier:
            return
        self._live.flush()
        self._collect()
        self.earlier = None
        self._live = earlier.cutter
        self._old_marks.deferred.clear()
        self._replay_at = math.nan
        self._history_at = math.nan
        for windows in earlier.take_by_timeline():
            self._finished.begin_timeline()
            for window in windows:
                self._finished.add_live(window)

    def release_backlog(self) -> None:
        """The earlier timeline is backlog, and has paused: finish its windows that are over."""
        if self.earlier:
            self.earlier.pause()
            self._release(self.earlier)

    def end_backlog(self) -> None:
        """The earlier timeline is backlog, and no more of it will come."""
        self.release_backlog()
        self.earlier = None
        self._live.keep_behind(0.0)

    def give_up(self) -> None:
        """The live clock has stood still for too long: most sensors have stopped, or all."""
        self._take_late_marks(math.inf)
        self._live.give_up()
        self._collect()
        self._live.timeline.follow_sensors_still_sending()

    def close_empty_cycles(self, marked_until: float) -> None:
        """Marks have come up to that time, and their samples have been waited for in vain."""
        self._live.close_empty_cycles(marked_until)
        self._collect()

    def flush(self) -> None:
        """No more samples will come: finish the windows that have begun."""
        self._settle()
        self._take_late_marks(math.inf)
        self._live.flush()
        self._collect()

    def save(self) -> AlignerState:
        reported = self._finished.reported.copy()
        return replace(self._live.save(), timeline=self._finished.timeline, reported=reported)

    def restore(self, state: AlignerState) -> None:
        """Carry on from another aligner, whose latest samples have been added again."""
        if state.clock > NEVER:
            self._set_clock(state.clock)
        self._live.restore(state)
        self._finished.restore(state)

    def _cutters(self) -> list[Cutter]:
        return [self._live, self.earlier.cutter] if self.earlier else [self._live]

    def _collect(self) -> None:
        for window in self._live.take_closed():
            if self.earlier and self.earlier.is_second_source_in(window.span):
                window = window._replace(two_sources=True)
            self._finished.add_live(window)

    def _release(self, earlier: Earlier) -> None:
        while earlier.waiting:
            self._finished.add_backlog(earlier.take_oldest())

    def _settle(self) -> None:
        """Decide about the earlier timeline by what is known so far."""
        if self.earlier and self.earlier.is_likely_backlog:
            self.end_backlog()
        else:
            self.follow_earlier()

    def _set_clock(self, clock: float) -> None:
        """The live clock is known to be here, whatever the samples so far have suggested."""
        if self.earlier and abs(self.earlier.clock - clock) < abs(self.clock - clock):
            self.follow_earlier()
        if abs(clock - self.clock) > self._lateness + REACH:
            goes_back = clock < self.clock
            self._jump(self._strays.take_around(clock, clock))
            if goes_back:
                self.follow_earlier()

    def _review(self, earlier: Earlier) -> None:
        """The earlier timeline has taken a message. See whether that settles what it is."""
        while earlier.is_overfull:
            # While it could still be a reset, its times are no repeats of the live ones.
            self._finished.add_backlog(earlier.take_oldest(), not earlier.outlived)
        if earlier.may_overtake and earlier.clock > self.clock:
            self.follow_earlier()

    def _note_live_progress(self) -> None:
        self._take_late_marks(self.clock)
        earlier = self.earlier
        if not earlier:
            return
        earlier.note_live_progress()
        if earlier.joins_at is not None and earlier.joins_at == self._live.resumed_at:
            self.end_backlog()
            self._live.join(earlier.cutter, earlier.joins_at)
        elif earlier.outlived:
            self._release(earlier)

    def _take_late_marks(self, clock: float) -> None:
        for t in self._old_marks.take_unclaimed(clock):
            self._live.mark(t, behind=True)

    def _take_stray(self, stray: Stray) -> None:
        self._strays.hold(stray)
        is_replay = self._is_recent(self._replay_at)
        if stray.repeat and not (is_replay or self._live.timeline.starts_over_at(stray.t)):
            return  # A redelivered message has no vote.
        if jump := self._strays.vote(stray):
            if stray.repeat:  # Otherwise a pause in the second pass would look like redelivery.
                np.asarray(self._seen)[:] = 0
            self._jump(jump)

    def _jump(self, jump: Jump) -> None:
        if jump.to >= self.clock:
            self._replay_at = math.nan
            self._live.jump(jump.to)
            self._collect()
        else:
            self._jump_back(jump.to)
        for stray in jump.messages:
            self.add(stray.sensor, stray.t, stray.hz, stray.block)

    def _jump_back(self, t: float) -> None:
        if self.earlier and self.earlier.is_likely_backlog:  # The next jump may be a reset.
            self.end_backlog()
        if not self.earlier:
            self.earlier = Earlier(self._layout, self._live)
            fills_a_gap = self._live.timeline.is_in_gap(t)
            self.earlier.taken_for_backlog = fills_a_gap or self._is_recent(self._history_at)
        self.earlier.jump(t, self._old_marks.claim(t, self.clock))
        if self._is_recent(self._replay_at):
            self.follow_earlier()

    def _is_recent(self, clock: float) -> bool:
        """Whether the live clock has hardly moved since it showed that time."""
        return self.clock - clock <= self._lateness + SPARE_SECONDS
