"""Fitting a network to a recording. Needs the `train` extra."""
