"""Scoring models on cycles that they were not trained on. Needs the `train` extra."""
