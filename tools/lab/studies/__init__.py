"""The studies of `accuracy.py`."""
