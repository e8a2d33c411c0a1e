"""Cycles that vary: where their phases lie, and their common shape."""
