"""From timestamped samples to aligned, normalized windows. No I/O and no clock."""
