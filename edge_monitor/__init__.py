"""Tells a maintenance team which part of a hydraulic machine is failing."""
