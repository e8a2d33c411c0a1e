"""When to leave the socket alone for a moment. Waking up costs as much as twenty messages do."""

from collections import deque

FREE_READS = 40  # in a burst, such as a machine's blocks for one second, so that those never wait
READS_PER_SECOND = 20
LONGEST_PAUSE = 0.04
PLENTY = 600  # messages in one read
FEWEST = 5  # that any broker allows in flight


class Pace:
    def __init__(self) -> None:
        self._credit, self._last = float(FREE_READS), 0.0
        self._pause, self._sizes = LONGEST_PAUSE, deque[int](maxlen=64)

    def after(self, messages: int, now: float) -> float:
        """The seconds to pause for after a read."""
        earned = (now - self._last) * READS_PER_SECOND
        self._credit, self._last = max(0, min(FREE_READS, self._credit + earned) - 1), now
        # Reads that keep being of the same size have met a broker's limit on messages in flight.
        if messages == max([FEWEST, *self._sizes]) or messages > PLENTY:
            self._pause *= 0.7
        else:
            self._pause = min(LONGEST_PAUSE, self._pause * 1.05 + 1e-4)
        self._sizes.append(messages)
        return 0 if self._credit or self._pause < 0.001 else self._pause
