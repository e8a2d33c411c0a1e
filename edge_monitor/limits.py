"""The most that one message may hold."""

MOST_BYTES = 1 << 20
MOST_SAMPLES = 1 << 16
LONGEST_BLOCK = 600  # seconds
