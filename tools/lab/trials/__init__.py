"""The trials of `faults.py`."""
