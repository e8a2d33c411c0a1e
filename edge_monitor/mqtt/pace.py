"""When to leave the socket alone for a moment. Waking up costs as much as twenty messages do.

Each read spends a credit, and credits come back with time. Without credit, a read is followed by a
pause in which messages gather. The pause shrinks when it seems to hold the broker up.
"""

from collections import deque

FREE_READS = 40  # A burst, such as a machine's blocks for one second, should never wait.
READS_PER_SECOND = 20
LONGEST_PAUSE = 0.04
SHORTEST_PAUSE = 0.001
SHRINK = 0.7
GROW = 1.05
LEAST_GROWTH = 1e-4
PLENTY = 600  # With more messages than this in one read, there is nothing to gain from a pause.
LOWEST_LIMIT = 5  # Any broker allows this many messages in flight.
READS_REMEMBERED = 64


class Pace:
    def __init__(self) -> None:
        self._credit = float(FREE_READS)
        self._last_read = 0.0
        self._pause = LONGEST_PAUSE
        self._sizes: deque[int] = deque(maxlen=READS_REMEMBERED)

    def after(self, messages: int, now: float) -> float:
        """Give the seconds to pause for after a read."""
        earned = (now - self._last_read) * READS_PER_SECOND
        self._credit = max(0, min(FREE_READS, self._credit + earned) - 1)
        self._last_read = now
        # Reads that keep being of the same size have met a broker's limit on messages in flight.
        if messages == max([LOWEST_LIMIT, *self._sizes]) or messages > PLENTY:
            self._pause *= SHRINK
        else:
            self._pause = min(LONGEST_PAUSE, self._pause * GROW + LEAST_GROWTH)
        self._sizes.append(messages)
        return 0 if self._credit or self._pause < SHORTEST_PAUSE else self._pause
