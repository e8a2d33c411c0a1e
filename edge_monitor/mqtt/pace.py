"""When to leave the socket alone for a moment. Waking up costs as much as twenty messages do."""

FREE_READS = 40  # in a burst, such as a machine's blocks for one second, so that those never wait
READS_PER_SECOND = 20
LONGEST_PAUSE = 0.04
PLENTY = 600  # messages in one read


class Pace:
    def __init__(self) -> None:
        self._credit, self._last = float(FREE_READS), 0.0
        self._pause, self._largest = LONGEST_PAUSE, 5  # no broker allows fewer

    def after(self, messages: int, now: float) -> float:
        """The seconds to pause for after a read."""
        earned = (now - self._last) * READS_PER_SECOND
        self._credit, self._last = max(0, min(FREE_READS, self._credit + earned) - 1), now
        # Reads that keep being of the same size have met a broker's limit on messages in flight.
        if messages == self._largest or messages > PLENTY:
            self._pause *= 0.7
        else:
            self._pause = min(LONGEST_PAUSE, self._pause * 1.05 + 1e-4)
        self._largest = max(self._largest, messages)
        return 0 if self._credit or self._pause < 0.001 else self._pause
