"""Recordings: reading, writing and replaying them."""
