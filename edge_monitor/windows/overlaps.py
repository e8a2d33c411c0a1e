"""Counts the samples of one sensor that were overwritten, and tells why.

Blocks overlap when a publisher understates its rate, and when there are two publishers. With an
understated rate, every block brings the same share of new time, and continues the block before it.
Of two publishers, one brings nothing new, or they take turns: their shares add up to one block,
and each block continues the last but one.
"""

import math

# These are shares of a block's length.
FOLLOWS_ON = 0.05  # A publisher's blocks follow one another at least this exactly.
UNEVEN = 0.15  # Shares that differ by more are not those of one publisher.

FADING = 0.9  # The weight of a step falls by this factor with each block.


class Overlaps:
    def __init__(self) -> None:
        # Both count the samples that were replaced by different ones, and are taken separately.
        self._overwritten = 0
        self.replaced = 0
        self._contested = 0  # So many of those came in blocks like a second publisher's.
        self._share = math.nan
        self._last_value = math.nan
        self._value_before = math.nan  # The last block but one ended with this.
        # These are fading sums of the steps from each of those values to the next block's first.
        self._steps_from_last = 0.0
        self._steps_from_before = 0.0

    def take_overwritten(self) -> int:
        """How many samples were replaced since the last call, which comes with each window."""
        overwritten = self._overwritten
        self._overwritten = 0
        return overwritten

    def take_counts(self) -> tuple[int, int]:
        """How many samples were replaced since the last call, and how many of them contested."""
        counts = (self.replaced, self._contested)
        self.replaced = 0
        self._contested = 0
        return counts

    def note(self, changed: int, new_share: float, first_value: float, last_value: float) -> None:
        """A block has changed samples. `new_share` of it reaches beyond all earlier ones."""
        from_last = abs(first_value - self._last_value)
        from_before = abs(first_value - self._value_before)
        if math.isfinite(from_last + from_before):
            self._steps_from_last = FADING * self._steps_from_last + from_last
            self._steps_from_before = FADING * self._steps_from_before + from_before
        skips_a_block = 2 * self._steps_from_before < self._steps_from_last
        shares_add_up = abs(new_share + self._share - 1) < FOLLOWS_ON
        are_uneven = abs(new_share - self._share) > UNEVEN

        self._overwritten += changed
        self.replaced += changed
        if new_share < FOLLOWS_ON or (shares_add_up and (are_uneven or skips_a_block)):
            self._contested += changed
        self._share = new_share
        self._value_before = self._last_value
        self._last_value = last_value
